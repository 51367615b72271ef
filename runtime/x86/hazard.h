/* Spotting the instructions that mind a replaced return address. */
#pragma once

#include "x86/image.h"

/* Follows one run of code. Set @image, and leave the rest zero. */
struct x86_watch {
	const struct x86_image *image;
	struct x86_range known; /* where @frame holds */
	struct x86_frame frame;
	bool has_no_table;
	/* What stands in for the unwind table where there is none. */
	int64_t pushed;
	bool has_frame_pointer;
};

/* The frame at @address, from the unwind table; NULL where that is silent. */
const struct x86_frame *x86_watch_frame(struct x86_watch *watch, uint64_t address);
/* Takes each instruction in turn. Returns what is hazardous about this one, or NULL. */
const char *x86_watch_step(struct x86_watch *watch, const struct x86_insn *insn);
