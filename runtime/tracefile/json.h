/*
 * A strict JSON scanner over text in memory. It builds nothing: a value is a span of the text.
 * After a fault every function returns false.
 */
#pragma once

#include "base/strbuf.h"

#define JSON_MAX_DEPTH 512

struct json {
	const char *at;	    /* after a fault, where it is */
	const char *end;    /* holds a NUL */
	const char *fault;  /* its cause, or NULL */
	unsigned int depth; /* arrays and objects that the caller has open */
};

enum json_kind {
	JSON_ABSENT, /* or null */
	JSON_STRING,
	JSON_NUMBER,
	JSON_BOOLEAN,
	JSON_ARRAY,
	JSON_OBJECT,
};

struct json_value {
	enum json_kind kind;
	const char *text; /* of a string, without its quotes */
	size_t len;
};

/* @text[@len] must be a NUL. */
static inline struct json json_over(const char *text, size_t len)
{
	return (struct json){ .at = text, .end = text + len };
}

/* The fault is only that the text stops too soon. */
static inline bool json_ran_out(const struct json *json)
{
	return json->fault && json->at >= json->end;
}

/* Passes over white space, and returns the next byte. */
static inline char json_peek(struct json *json)
{
	char c;

	while ((c = *json->at) <= ' ' && (c == ' ' || c == '\n' || c == '\r' || c == '\t'))
		json->at++;
	return c;
}

static inline bool json_take(struct json *json, char c)
{
	if (json->fault || json_peek(json) != c)
		return false;
	json->at++;
	return true;
}

/* Keeps the first fault. Returns false. */
bool json_fail(struct json *json, const char *cause);
/* Reads and checks one whole value. */
bool json_value(struct json *json, struct json_value *value);
/* Inside an object, reads up to the next member's value. False after the `}`. */
bool json_member(struct json *json, bool is_first, struct json_value *key);

/* Compares a string as it is written, escapes and all. */
static inline bool json_is(const struct json_value *string, const char *text)
{
	return string->len == strlen(text) && memcmp(string->text, text, strlen(text)) == 0;
}

/* Appends what a string means, with U+FFFD for a NUL. Any other value is appended as written. */
void json_add_text(struct strbuf *out, const struct json_value *value);
/* Appends a value as JSON on one line, and as valid UTF-8. */
void json_add_compact(struct strbuf *out, const struct json_value *value);
/* A number, or a string that holds one, times 10^@decimals and rounded. False if it will not fit.
 */
bool json_scaled(const struct json_value *value, unsigned int decimals, int64_t *out);
/* The value of a member of an object that json_value() read, or an absent one. */
struct json_value json_find(const struct json_value *object, const char *key);
