/* Finding and showing a place in a script. */
#include "plan/span.h"

#include "base/text.h"

enum {
	CONTEXT_BYTES = 120, /* of a long line, on each side of the mark */
};

static bool starts_character(char byte)
{
	return (byte & 0xc0) != 0x80;
}

void span_print_visible(FILE *out, const char *text, size_t len)
{
	for (size_t i = 0; i < len; i++) {
		unsigned char c = text[i];

		fputc((c < ' ' && c != '\t' && c != '\n') || c == 0x7f ? '?' : c, out);
	}
}

/* Tabs are repeated under the line, so that the marks line up at any tab width. */
void span_print_marked(FILE *out, struct span span)
{
	const char *text = span.source->text;
	size_t start = span.from, end = span.from + strcspn(text + span.from, "\n");

	while (start && text[start - 1] != '\n' &&
	       (span.from - start < CONTEXT_BYTES || !starts_character(text[start])))
		start--;
	end = start +
	      utf8_whole_prefix(text + start, MIN(end, span.from + 2 * CONTEXT_BYTES) - start);
	span_print_visible(out, text + start, end - start);
	fputc('\n', out);
	for (size_t at = start; at < span.from; at++)
		if (starts_character(text[at]))
			fputc(text[at] == '\t' ? '\t' : ' ', out);
	fputc('~', out);
	for (size_t at = span.from + 1; at < MIN(span.to, end); at++)
		if (starts_character(text[at]))
			fputc('~', out);
	fputc('\n', out);
}

struct plan_place span_place(struct span span)
{
	if (!span.source)
		return (struct plan_place){ 0 };

	struct plan_place place = { .file = span.source->name, .line = 1, .column = 1 };
	const char *text = span.source->text;

	for (size_t at = 0; at < span.from; at++) {
		place.line += text[at] == '\n';
		place.column = text[at] == '\n' ? 1 : place.column + ((text[at] & 0xc0) != 0x80);
	}
	place.end = place.column + 1;
	for (size_t at = span.from + 1; at < span.to && text[at] != '\n'; at++)
		place.end += (text[at] & 0xc0) != 0x80;
	return place;
}
