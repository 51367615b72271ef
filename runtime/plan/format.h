/* printf formats, split once at compile time. */
#pragma once

#include "base/vec.h"

/* Literal text, then at most one conversion. */
struct format_piece {
	const char *text; /* with `%%` already reduced */
	size_t len;
	char conversion; /* one of `diuoxXcpsrT`, `g` for %gr, or 0 for none */
	char style;	 /* the letter after %r: `x`, `h`, `w` or 0 */
	size_t value;	 /* the index of what it converts: the next, or N - 1 in `%N$d` */
	bool is_numbered;
	bool left, plus, space, alternate, zero;
	int width, precision; /* -1 where absent */
	uint8_t size;	      /* bytes that an integer conversion shows: 4 without a length */
};

struct format {
	VEC(struct format_piece) pieces;
	size_t conversions; /* how many values it takes */
};

/* Returns NULL, or what is wrong with @text. */
const char *format_parse(struct arena *arena, const char *text, struct format *out);
