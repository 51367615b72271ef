/* C's tokens, cut from source text. Nothing here is an error: the text may be a script's. */
#pragma once

#include "base/text.h"
#include "lang/diag.h"

enum ctoken_kind {
	CTOKEN_END,
	CTOKEN_NAME,
	CTOKEN_NUMBER,
	CTOKEN_CHARACTER,
	CTOKEN_STRING,
	CTOKEN_SYMBOL,	  /* an operator, or any other character */
	CTOKEN_MACRO_END, /* where the expansion of the macro @text stops */
};

/* Whose text it is, which decides what is passed over and what is an error. */
enum corigin {
	FROM_SCRIPT,
	FROM_HEADER,
	FROM_SYSTEM,
};

struct ctoken {
	enum ctoken_kind kind;
	enum corigin origin;
	const char *text;
	struct span span; /* out of a macro: the place where that was used */
	bool starts_line, after_space;
	bool is_final; /* a macro's name inside its own expansion */
};

typedef VEC(struct ctoken) ctokens;

struct cscanner {
	const struct source *source;
	size_t at;
	enum corigin origin;
	bool at_line_start;
};

/* Skips blanks and comments, and says whether the line or the text ends there. */
bool cscan_at_line_end(struct cscanner *scanner);
/* A comment that is never closed comes back as a symbol. */
struct ctoken cscan(struct cscanner *scanner, struct arena *arena);
/* The value of a CTOKEN_CHARACTER, unless it holds none or several. */
bool ctoken_character(const struct ctoken *token, int64_t *value);

static inline bool ctoken_is(const struct ctoken *token, const char *text)
{
	return text_is(token->text, text);
}

/* Whether the token is one of @words, which ends in NULL. */
bool ctoken_among(const struct ctoken *token, const char *const *words);
