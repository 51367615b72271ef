/*
 * A script's own options. They are gathered from its text before any probe is looked up, so --help
 * needs no privileges, and an option counts even where comptime drops the code that reads it.
 */
#include "driver/compilation.h"

#include "check/check.h"
#include "providers/lifecycle.h"

struct script_option {
	const char *name, *help;
	const char *fallback; /* as the user would type it; NULL for a switch that is off */
};

typedef VEC(struct script_option) script_options;

static bool has_option(const script_options *all, const char *name)
{
	vec_each(option, all)
		if (text_is(option->name, name))
			return true;
	return false;
}

static const char *fallback_text(struct arena *arena, const struct node *fallback)
{
	if (!fallback || (fallback->type->kind == TYPE_BOOL && !fallback->value))
		return NULL;
	if (fallback->type->kind == TYPE_STRING)
		return *fallback->text ? fallback->text : "\"\"";
	if (fallback->kind == NODE_INT || fallback->kind == NODE_BOOL)
		return span_text(arena, fallback->span);
	return arena_format(arena, "%lld", (long long)fallback->value);
}

static void add_option(struct compilation *c, const struct node *written, script_options *all)
{
	const struct node *call = check_early(&c->unit, &c->diags, &begin_provider, written);

	if (!call || has_option(all, kid(call, 0)->text))
		return;
	vec_push(all, { kid(call, 0)->text, call->kids.n > 2 ? kid(call, 2)->text : "",
			fallback_text(c->unit.arena, kid_or_null(call, 1)) });
}

static void gather(struct compilation *c, const struct node *node, script_options *all)
{
	if (!node)
		return;
	if (node->builtin && text_is(node->builtin->name, "getopt"))
		add_option(c, node, all);
	vec_each(each, &node->kids)
		gather(c, *each, all);
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct script_option *)a)->name,
		      ((const struct script_option *)b)->name);
}

static void print_options(struct compilation *c, script_options *all)
{
	if (!c->options->tool)
		puts(all->n ? "The script's options:" : "The script has no options.");
	else if (all->n)
		puts("\nOptions:");
	vec_sort(all, by_name);
	vec_each(option, all) {
		const char *form = option->fallback ? arena_format(c->unit.arena, "%s=%s",
								   option->name, option->fallback)
						    : option->name;

		printf("  --%-*s%s%s\n", *option->help ? 16 : 0, form, *option->help ? "  " : "",
		       option->help);
	}
}

static void pass_options(struct compilation *c, const script_options *all)
{
	const struct word_sink *sink = &c->options->sink;

	vec_each(option, all)
		sink->add(sink->context,
			  arena_format(c->unit.arena, "--%s%s", option->name,
				       option->fallback ? "=" : ""),
			  option->help);
}

static void refuse_unknown(struct compilation *c, const script_options *all, const char *word)
{
	const struct source *tool = c->options->tool;
	struct nearest search = { .wanted = arena_strndup(c->unit.arena, word + 2,
							  strcspn(word + 2, "=")) };

	if (has_option(all, search.wanted))
		return;
	vec_each(option, all)
		nearest_offer(&search, option->name);
	diag_error(&c->diags, (struct span){ 0 }, "%s has no option --%s",
		   tool ? tool->name : "the script", search.wanted);
	if (search.best)
		diag_hint(&c->diags, "did you mean --%s?", search.best);
	else if (tool)
		diag_hint(&c->diags, "`etr %s --help` lists its options, and `etr -h` etr's own",
			  tool->name);
	else
		diag_hint(&c->diags, "`-- --help` lists its options");
}

bool script_options_check(struct compilation *c)
{
	script_options all = { 0 };
	bool wants_help = false;

	vec_each(probe, &c->unit.script.probes) {
		gather(c, probe->inserts, &all);
		gather(c, probe->predicate, &all);
		gather(c, probe->body, &all);
	}
	vec_each(word, &c->options->named)
		wants_help |= text_is(*word, "--help") && !has_option(&all, "help");
	if (wants_help && c->options->sink.add)
		pass_options(c, &all);
	else if (wants_help)
		print_options(c, &all);
	else if (!c->diags.errors)
		vec_each(word, &c->options->named)
			refuse_unknown(c, &all, *word);
	vec_free(&all);
	return wants_help;
}
