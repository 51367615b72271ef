/* C's own types, and the names for them that every header takes for granted. */
#pragma once

#include "base/text.h"
#include "plan/type.h"

/* A char that is neither `signed` nor `unsigned`, so that an array of it is a string. */
extern const struct type ctype_char;

/* Whether this is one of the words that make up C's own types, as `unsigned` is. */
bool cbasic_is_word(const char *word);
/* The type that such words name, separated by spaces; or one like `u32`; or NULL. */
const struct type *cbasic_find(const char *name);
void cbasic_offer(struct nearest *search);
