/*
 * Where probes go in a file's machine code. A function is decoded when it is first asked about, and
 * what was learnt is kept. docs/probe-sites.md gives the rules.
 */
#pragma once

#include "base/hash.h"
#include "x86/image.h"

/* Set @image, and leave the rest zero. */
struct x86_code {
	struct x86_image image;
	struct arena arena;
	struct hash bodies;   /* by address */
	struct hash landings; /* by chunk of the file: see landings.c */
	uint32_t visit;	      /* stamps the bodies that a search has seen */
};

void x86_code_free(struct x86_code *code);

/* A place for a probe, and when a hit there counts. */
struct x86_site {
	uint64_t address;
	enum etr_guard guard;
	uint8_t condition;
	struct etr_operand operand; /* for ETR_GUARD_LEAVES */
};

enum x86_exit_kind {
	X86_EXIT_RETURN,
	X86_EXIT_TAIL,	  /* a jump to another function */
	X86_EXIT_RESTART, /* a jump to its own first instruction */
};

struct x86_exit {
	struct x86_site site;
	enum x86_exit_kind kind;
	uint64_t callee; /* where a tail jump goes, if that is in this file and matters */
	bool is_opaque;	 /* a tail jump to code that could do anything */
};

struct x86_body {
	struct x86_range parts[2]; /* the function and its cold fragment */
	VEC(struct x86_exit) exits;
	const char *why_no_exits; /* if set, @exits is not all of them or cannot be probed */
	const char *hazard;    /* what it does itself that the kernel's return probe would upset */
	VEC(uint64_t) callees; /* less those known to be harmless */
	bool calls_opaque;     /* it calls or jumps to code that could do anything */
	bool restarts;	       /* it has an X86_EXIT_RESTART */
	/* From here on, an instruction may run more or less than once a call. */
	uint64_t first_landing;
	uint64_t go_check; /* the last branch of Go's check for stack space, or 0 */
	bool go_uses_r14;  /* that check takes the goroutine from r14 */

	/* For reach.c. */
	uint32_t visit;
	bool is_proven, is_refuted;
};

/* The function that starts at @address. Where none does, it is empty and @why_no_exits is set. */
NEVER_NULL struct x86_body *x86_body(struct x86_code *code, uint64_t address);

/* What a probe at a function's entry must find as the caller left it. */
struct x86_entry_needs {
	uint32_t registers; /* X86_BIT of each; the stack pointer and memory always are */
	bool exact_ip;
	bool avoids_nops; /* they may be markers, whose probes have a semaphore */
};

/* Chooses the cheapest place that runs once a call. Returns NULL, or why there is none. */
const char *x86_entry(struct x86_code *code, uint64_t function, struct x86_entry_needs needs,
		      struct x86_site *out);

/* Whether a jump from outside @body may land after its start, at or before @last. */
bool x86_lands_from_outside(struct x86_code *code, const struct x86_body *body, uint64_t last);

/* Whether decoding from @function arrives at @address. */
bool x86_starts_instruction(struct x86_code *code, uint64_t function, uint64_t address);
/* Whether the kernel can probe the instruction at @address. */
bool x86_can_probe(struct x86_code *code, uint64_t address);

/* Whether a probe there costs a second trap. */
bool x86_is_stepped(struct x86_code *code, uint64_t address);

/* Whether all that @function can reach is known, and none of it minds the kernel's return probe. */
bool x86_reach_is_harmless(struct x86_code *code, uint64_t function);
/* Whether direct calls lead from @function back to it. A long search gives up and says yes. */
bool x86_may_recurse(struct x86_code *code, uint64_t function);
/* Whether any code in @range switches stacks or reads a return address, but for @entry_point. */
bool x86_range_has_hazard(struct x86_code *code, struct x86_range range, uint64_t entry_point);

struct x86_addresses {
	VEC(uint64_t) all;
};

/* The functions among which an IFUNC's @resolver chooses. They live as long as @code. */
struct x86_addresses x86_ifunc_choices(struct x86_code *code, uint64_t resolver);
