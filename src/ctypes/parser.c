/* The C parser's view of its input, its errors, and its recovery from them. */
#include "ctypes/parser.h"

#include "lang/limits.h"

static struct ctoken fetch(struct cparser *p)
{
	if (!p->line)
		return cmacro_next(p->ct);
	if (p->line_at < p->line->n)
		return p->line->v[p->line_at++];
	return (struct ctoken){ CTOKEN_END, p->last.origin, "", .span = p->last.span };
}

const struct ctoken *cpeek(struct cparser *p)
{
	if (p->failed)
		return &p->end;
	if (!p->has_next)
		p->next = fetch(p);
	p->has_next = true;
	return &p->next;
}

struct ctoken ctake(struct cparser *p)
{
	const struct ctoken *token = cpeek(p);

	if (token->kind == CTOKEN_END)
		return *token;
	p->braces += ctoken_is(token, "{") - (p->braces && ctoken_is(token, "}"));
	p->has_next = false;
	p->last = *token;
	return p->last;
}

bool caccept(struct cparser *p, const char *text)
{
	if (!ctoken_is(cpeek(p), text))
		return false;
	ctake(p);
	return true;
}

void cexpect(struct cparser *p, const char *text)
{
	if (!caccept(p, text))
		cfail_expected(p, arena_format(&p->ct->scratch, "'%s'", text));
}

bool cfail(struct cparser *p, const struct ctoken *at, const char *fmt, ...)
{
	va_list args;

	if (p->failed)
		return false;
	va_start(args, fmt);
	creport(p->ct, at, "%s", arena_vformat(&p->ct->scratch, fmt, args));
	va_end(args);
	p->failed = true;
	p->end = (struct ctoken){ CTOKEN_END, at->origin, "", .span = at->span };
	return at->origin != FROM_SYSTEM && !p->ct->gave_up;
}

void cfail_expected(struct cparser *p, const char *wanted)
{
	const struct ctoken *next = cpeek(p);

	if (next->kind == CTOKEN_END)
		cfail(p, &p->last, "expected %s after this", wanted);
	else if (ctoken_is(next, "/*"))
		cfail(p, next, "this comment is never closed");
	else if (source_is_pasted(next->text, strlen(next->text)))
		cfail(p, next, "expected %s, not the typographic character '%s'; retype it", wanted,
		      next->text);
	else
		cfail(p, next, "expected %s, not '%s'", wanted, next->text);
}

bool cdescend(struct cparser *p)
{
	if (p->depth >= LIMIT_NESTING)
		cfail(p, &p->last, "this is nested deeper than the limit of %d", LIMIT_NESTING);
	p->depth += !p->failed;
	return !p->failed;
}

void cskip_parentheses(struct cparser *p)
{
	for (int depth = 1; depth;) {
		struct ctoken token = ctake(p);

		if (token.kind == CTOKEN_END) {
			cfail_expected(p, "')'");
			return;
		}
		depth += ctoken_is(&token, "(") - ctoken_is(&token, ")");
	}
}

void cskip_declaration(struct cparser *p)
{
	bool in_header = p->last.origin != FROM_SCRIPT;

	p->failed = false;
	/* What a header leaves unfinished must not swallow the script. */
	while (cpeek(p)->kind != CTOKEN_END && (!in_header || cpeek(p)->origin != FROM_SCRIPT)) {
		struct ctoken token = ctake(p);

		if (!p->braces && ctoken_is(&token, "}"))
			caccept(p, ";");
		if (!p->braces && (ctoken_is(&token, ";") || ctoken_is(&token, "}")))
			break;
	}
	p->braces = 0;
}
