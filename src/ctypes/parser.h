/* Parsing C by recursive descent. After an error the input seems to end, so every loop stops. */
#pragma once

#include "ctypes/state.h"

struct cparser {
	struct ctypes *ct;
	/* The line of an #if, already expanded; NULL to read from the files. */
	const ctokens *line;
	size_t line_at;

	struct ctoken next, last, end;
	bool has_next, failed;
	int braces;    /* that are open */
	int depth;     /* of recursion */
	int dead_code; /* inside an operand that is not evaluated */
};

/* An integer with its C type. @bits is extended by the sign. */
struct cvalue {
	uint64_t bits;
	bool is_unsigned, is_long;
};

/* parser.c */

/* The token is valid until the next is taken. */
NEVER_NULL const struct ctoken *cpeek(struct cparser *p);
struct ctoken ctake(struct cparser *p);
bool caccept(struct cparser *p, const char *text);
void cexpect(struct cparser *p, const char *text);
/* Only a declaration's first error is reported. Returns whether the user saw this one. */
PRINTF_LIKE(3, 4) bool cfail(struct cparser *p, const struct ctoken *at, const char *fmt, ...);
/* Fails with `expected WANTED, not` the next token. */
void cfail_expected(struct cparser *p, const char *wanted);
/* Guards a recursion: if it returns true, lower @p->depth afterwards. */
bool cdescend(struct cparser *p);
/* Skips past the parenthesis that closes one which has been taken. */
void cskip_parentheses(struct cparser *p);
/* Skips past the `;` or the function body that ends a declaration, and forgets any failure. */
void cskip_declaration(struct cparser *p);

/* expr.c */

struct cvalue cexpr(struct cparser *p);
bool cexpr_condition(struct ctypes *ct, const ctokens *line, const struct ctoken *directive);

/* declare.c */

bool cdeclare_starts_type(struct cparser *p);
/* A type as a cast or sizeof has it, with a size. After an error it is an int. */
NEVER_NULL const struct type *cdeclare_type_name(struct cparser *p);
/* Reads one declaration at file scope. */
void cdeclare(struct cparser *p);
