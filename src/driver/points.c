/* Attach points: from raw text to a provider and its parts. */
#include "driver/compilation.h"

#include "providers/table.h"

static const char *skip_label(const char *text)
{
	size_t len = strcspn(text, "=:\"");

	return text[len] == '=' ? text + len + 1 : text;
}

/* A parameter is replaced as text, so its own `:` separates too. */
static const char *with_parameters(struct compilation *c, const char *text)
{
	struct strbuf out = { 0 };
	bool quoted = false;

	while (*text) {
		char *end;

		if (!quoted && *text == '$' && text[1] > '0' && text[1] <= '9') {
			size_t index = strtoul(text + 1, &end, 10);

			strbuf_puts(&out, index <= c->options->positional.n
						  ? c->options->positional.v[index - 1]
						  : "");
			text = end;
			continue;
		}
		if (quoted && *text == '\\' && text[1])
			strbuf_putc(&out, *text++);
		else if (*text == '"')
			quoted = !quoted;
		strbuf_putc(&out, *text++);
	}
	text = arena_strdup(c->unit.arena, strbuf_text(&out));
	strbuf_free(&out);
	return text;
}

/* Returns the part at *@text, and moves that past its `:`, or to NULL after the last. */
static const char *next_part(struct arena *arena, const char **text, bool is_first)
{
	const char *at = *text;
	char *part = arena_alloc(arena, strlen(at) + 1), *out = part;
	bool quoted = false;

	for (; *at && (quoted || *at != ':' || (at[1] == ':' && !is_first)); at++) {
		if (*at == '"')
			quoted = !quoted;
		else if (quoted && *at == '\\' && at[1])
			*out++ = *++at;
		else if (!quoted && *at == ':')
			out = mempcpy(out, at++, 2);
		else
			*out++ = *at;
	}
	*text = *at ? at + 1 : NULL;
	return part;
}

bool point_parse(struct compilation *c, struct span span, const char *text, struct point *out)
{
	struct arena *arena = c->unit.arena;

	text = with_parameters(c, skip_label(text));
	*out = (struct point){ .span = span, .written = next_part(arena, &text, true) };
	while (text)
		arena_push(arena, &out->parts, next_part(arena, &text, false));
	out->provider = provider_find(out->written);
	if (out->provider)
		return true;

	struct nearest search = { .wanted = out->written };

	for (const struct provider *const *provider = providers; *provider; provider++)
		nearest_offer(&search, (*provider)->flags & PROVIDER_SPECIAL
					       ? (**provider).aliases[0]
					       : (*provider)->name);
	diag_error(&c->diags, span, "unknown probe type %s", out->written);
	diag_suggest(&c->diags, search.best);
	return false;
}

void point_report_absent(struct compilation *c, const struct point *point,
			 const struct site_list *list, bool is_error)
{
	const char *why = list->absent ? list->absent : "nothing matches this probe";

	if (is_error)
		diag_error(&c->diags, point->span, "%s", why);
	else
		diag_warning(&c->diags, point->span, "%s", why);
	c->absent_errors += is_error;
	if (list->hint)
		diag_hint(&c->diags, "%s", list->hint);
}
