/* The order of the passes. */
#include "driver/compilation.h"

#include "check/check.h"
#include "check/expand.h"
#include "codegen/codegen.h"

static bool expand(struct compilation *c)
{
	struct expand_input input = {
		.parser = &c->parser,
		.builtins = c->unit.builtins,
		.params = c->options->positional.v,
		.n_params = c->options->positional.n,
	};

	if (c->unit.script.probes.n)
		return expand_script(&input, &c->unit.script);
	diag_error(&c->diags, (struct span){ 0 }, "the script has no probes");
	return false;
}

static const struct script_option *find_option(const struct unit *unit, const char *name)
{
	vec_each(option, &unit->script_options)
		if (text_is(option->name, name))
			return option;
	return NULL;
}

static void print_options(const struct unit *unit)
{
	puts(unit->script_options.n ? "The script's options:" : "The script has no options.");
	vec_each(option, &unit->script_options)
		if (option == find_option(unit, option->name))
			printf("  --%-18s %s%s(default: %s)\n", option->name, option->help,
			       *option->help ? " " : "",
			       *option->fallback ? option->fallback : "\"\"");
}

/* Returns whether the words after `--` ask for help. */
static bool check_options(struct compilation *c)
{
	vec_each(word, &c->options->named)
		if (text_is(*word, "--help") && !find_option(&c->unit, "help"))
			return true;
	vec_each(word, &c->options->named) {
		struct nearest search = { .wanted = arena_strndup(c->unit.arena, *word + 2,
								  strcspn(*word + 2, "=")) };

		if (find_option(&c->unit, search.wanted))
			continue;
		vec_each(option, &c->unit.script_options)
			nearest_offer(&search, option->name);
		diag_error(&c->diags, (struct span){ 0 }, "the script has no option --%s",
			   search.wanted);
		if (search.best)
			diag_hint(&c->diags, "did you mean --%s?", search.best);
		else
			diag_hint(&c->diags, "`-- --help` lists its options");
	}
	return false;
}

static void dump_handlers(const struct unit *unit)
{
	vec_each(handler, &unit->handlers) {
		printf("%s\n", (*handler)->name);
		node_dump(stdout, (*handler)->predicate, 2);
		node_dump(stdout, (*handler)->body, 2);
	}
}

enum compile_result compile_script(const struct compile_options *options, struct plan **out)
{
	struct compilation c;

	compilation_open(&c, options);
	if (!compilation_parse(&c) || !expand(&c))
		return compilation_close(&c);
	sites_resolve(&c);
	check_unit(&c.unit);
	if (c.diags.errors == c.absent_errors && check_options(&c)) {
		print_options(&c.unit);
		c.diags.list.n = 0;
		compilation_close(&c);
		return COMPILE_DONE;
	}
	if (c.unit.options.dump_ast)
		dump_handlers(&c.unit);
	if (!c.diags.errors)
		codegen_unit(&c.unit);
	if (!c.diags.errors) {
		*out = c.unit.plan;
		c.unit.plan = NULL;
	}
	return compilation_close(&c);
}
