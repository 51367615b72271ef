/* -l: the probes that match a pattern or that a script names, and the members of a type. */
#include "driver/compilation.h"

#include "ctypes/ctypes.h"
#include "providers/kernel_events.h"
#include "providers/table.h"

struct listing {
	struct compilation *c;
	struct probe_needs needs;
	struct hash printed;
};

static void print_declaration(struct arena *arena, int indent, const struct type *type,
			      const char *name)
{
	const char *text = type_name(arena, type);

	printf("%*s%s%s%s", indent, "", text, text_ends(text, "*") ? "" : " ", name);
}

static void print_arguments(struct arena *arena, const struct signature *signature)
{
	vec_each(arg, &signature->named)
		if (arg->type) {
			print_declaration(arena, 4, arg->type, arg->name);
			putchar('\n');
		}
	for (size_t i = 0; !signature->has_named && i < signature->positional.n; i++) {
		const struct probe_arg *arg = &signature->positional.v[i];

		/* Registers are the same everywhere, and say nothing of the probe. */
		if (arg->source == ARG_OPERAND) {
			print_declaration(arena, 4, arg->type, arena_format(arena, "arg%zu", i));
			putchar('\n');
		}
	}
	if (signature->retval.type && signature->retval.type->kind != TYPE_VOID &&
	    (signature->has_named || signature->retval.type != &type_uint64)) {
		print_declaration(arena, 4, signature->retval.type, "retval");
		putchar('\n');
	}
}

/* With @filter, only the names that match it are printed, and finding none is no error. */
static void list_point(struct listing *listing, const struct point *point, const char *filter)
{
	struct compilation *c = listing->c;
	struct site_list list = { 0 };
	size_t errors = c->diags.errors;

	point->provider->expand(&c->probes, point, &listing->needs, &list);
	vec_each(site, &list.sites) {
		if (filter && !glob_match(filter, site->info.probe))
			continue;

		void **printed = hash_slot_text(&listing->printed, site->info.probe);

		if (*printed)
			continue;
		*printed = listing;
		if (c->options->sink.add)
			c->options->sink.add(c->options->sink.context, site->info.probe, "");
		else
			puts(site->info.probe);
		if (listing->needs.named && site->signature)
			print_arguments(c->unit.arena, site->signature);
	}
	if (!list.sites.n && !filter && errors == c->diags.errors)
		point_report_absent(c, point, &list, true);
	vec_free(&list.sites);
}

static void list_text(struct listing *listing, struct span span, const char *text,
		      const char *filter)
{
	struct point point;

	if (point_parse(listing->c, span, text, &point))
		list_point(listing, &point, filter);
}

/* What -p adds to a listing of everything: the markers and functions of that process. */
static const char *all_of(const struct compilation *c, const struct provider *provider)
{
	if (provider->list_all || !c->options->probes.pid || !(provider->flags & PROVIDER_USER))
		return provider->list_all;
	return "*:*";
}

static void list_everything(struct listing *listing, const char *filter)
{
	struct compilation *c = listing->c;
	size_t fixed = strcspn(filter, "*");

	for (const struct provider *const *each = providers; *each; each++) {
		const char *name = (*each)->name;
		bool is_return = strstr(name, "ret") || text_is(name, "fexit");

		/* A function is listed once, by its entry, unless the pattern names the return. */
		if (all_of(c, *each) &&
		    strncmp(filter, arena_format(c->unit.arena, "%s:", name),
			    MIN(fixed, strlen(name) + 1)) == 0 &&
		    (!is_return || fixed >= strlen(name)))
			list_text(listing, (struct span){ 0 },
				  arena_format(c->unit.arena, "%s:%s", name, all_of(c, *each)),
				  filter);
	}
	if (!listing->printed.count && !c->diags.errors) {
		diag_error(&c->diags, (struct span){ 0 }, "no probe matches %s", filter);
		c->absent_errors++;
	}
}

static void print_members(struct arena *arena, const struct type *type, int indent)
{
	type_complete(type);
	vec_each(field, &type->fields) {
		if (!field->name) {
			print_members(arena, field->type, indent);
			continue;
		}
		print_declaration(arena, indent, field->type, field->name);
		if (field->bit_width)
			printf(": %u", field->bit_width);
		puts(";");
	}
	vec_each(each, &type->enumerators)
		printf("%*s%s = %lld,\n", indent, "", each->name, (long long)each->value);
}

/* Returns whether @pattern is the name of a type. */
static bool list_type(struct compilation *c, const char *pattern)
{
	static const char *const tags[] = {
		[CTAG_STRUCT] = "struct ", [CTAG_UNION] = "union ", [CTAG_ENUM] = "enum "
	};

	for (enum ctag tag = CTAG_STRUCT; tag <= CTAG_ENUM; tag++) {
		if (!text_starts(pattern, tags[tag]))
			continue;

		const char *name = pattern + strlen(tags[tag]);
		const struct type *type = ctypes_find(c->unit.ctypes, tag, name);

		if (type) {
			printf("%s {\n", pattern);
			print_members(c->unit.arena, type, 8);
			puts("};");
		} else {
			diag_error(&c->diags, (struct span){ 0 }, "unknown type %s", pattern);
			diag_suggest(&c->diags, ctypes_nearest(c->unit.ctypes, tag, name));
		}
		return true;
	}
	return false;
}

static void list_pattern(struct listing *listing, const char *pattern)
{
	struct arena *arena = listing->c->unit.arena;
	size_t head = strcspn(pattern, ":");
	const char *word = arena_strndup(arena, pattern, head),
		   *rest = pattern + head + (pattern[head] != '\0');
	const struct provider *provider = provider_find(word);

	if (list_type(listing->c, pattern))
		return;
	if (!provider && (strchr(word, '*') || !pattern[head]))
		list_everything(listing, strchr(pattern, '*')
						 ? pattern
						 : arena_format(arena, "*%s*", pattern));
	else if (provider && provider->list_all &&
		 (!*rest ||
		  (strchr(rest, '*') && !strchr(rest, ':') && provider == &tracepoint_provider)))
		list_everything(listing,
				arena_format(arena, "%s:%s", provider->name, *rest ? rest : "*"));
	else
		list_text(listing, (struct span){ 0 }, pattern, NULL);
}

static void list_script(struct listing *listing)
{
	struct point point;

	vec_each(probe, &listing->c->unit.script.probes)
		vec_each(span, &probe->points)
			if (point_of_probe(listing->c, probe, span, &point) == POINT_USED)
				list_point(listing, &point, NULL);
}

enum compile_result compile_list(const struct compile_options *options, const char *pattern,
				 bool verbose)
{
	struct compilation c;
	struct listing listing = { .c = &c,
				   .needs = { .listing = true,
					      .named = verbose,
					      .retval = verbose,
					      .positional = verbose } };

	compilation_open(&c, options);
	if (!compilation_parse(&c))
		return compilation_close(&c);
	if (pattern || !c.unit.plan->script)
		list_pattern(&listing, pattern ? pattern : "*");
	else if (compilation_expand(&c))
		list_script(&listing);
	hash_free(&listing.printed);
	return compilation_close(&c);
}
