/* Readable names for C++ and Rust symbols, through libiberty. */
#include "symbols/demangle.h"

#define LIBIBERTY_H /* keeps out the rest of it, with its own xmalloc() and basename() */
#include <libiberty/demangle.h>
#include <setjmp.h>

#include "base/text.h"

/* A symbol refers back to its own parts, so a short one can stand for terabytes. */
enum {
	LONGEST_READABLE = 65536
};

struct collector {
	struct strbuf *out;
	jmp_buf too_long;
};

static void collect(const char *text, size_t len, void *context)
{
	struct collector *collector = context;

	if (collector->out->len + len > LONGEST_READABLE)
		longjmp(collector->too_long, 1);
	strbuf_add(collector->out, text, len);
}

static void drop_abi_tags(struct strbuf *name)
{
	for (char *tag, *end;
	     (tag = strstr(strbuf_text(name), "[abi:")) && (end = strchr(tag, ']'));) {
		memmove(tag, end + 1, strlen(end));
		name->len -= end + 1 - tag;
	}
}

const char *demangle(const char *symbol, enum demangle_form form, struct strbuf *out)
{
	const int options = DMGL_ANSI | (form == DEMANGLE_FULL ? DMGL_PARAMS : 0);
	struct collector collector = { .out = out };

	if (!text_starts(symbol, "_Z") && !text_starts(symbol, "_R"))
		return NULL;
	if (setjmp(collector.too_long))
		return NULL;
	/* Rust's older names are valid C++ too, but for the hash that ends them. */
	out->len = 0;
	if ((symbol[1] == 'R' || strstr(symbol, "17h")) &&
	    rust_demangle_callback(symbol, options, collect, &collector))
		return strbuf_text(out);
	out->len = 0;
	if (!cplus_demangle_v3_callback(symbol, options, collect, &collector))
		return NULL;
	if (form == DEMANGLE_BARE)
		drop_abi_tags(out);
	return strbuf_text(out);
}

const char *demangle_or_keep(struct arena *arena, const char *symbol)
{
	struct strbuf buf = { 0 };
	const char *name = demangle(symbol, DEMANGLE_FULL, &buf);

	name = name ? arena_strdup(arena, name) : symbol;
	strbuf_free(&buf);
	return name;
}
