/* The order of the passes. */
#include "driver/compilation.h"

#include "check/check.h"
#include "check/expand.h"
#include "codegen/codegen.h"

bool compilation_expand(struct compilation *c)
{
	struct expand_input input = {
		.parser = &c->parser,
		.builtins = c->unit.builtins,
		.params = c->options->positional.v,
		.n_params = c->options->positional.n,
	};

	vec_each(probe, &c->unit.script.probes)
		probe->inserts = points_find_inserts(c->unit.arena, probe);
	if (c->unit.script.probes.n)
		return expand_script(&input, &c->unit.script);
	diag_error(&c->diags, (struct span){ 0 }, "the script has no probes");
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
	if (!compilation_parse(&c) || !compilation_expand(&c))
		return compilation_close(&c);

	size_t errors = c.diags.errors;

	if (script_options_check(&c)) {
		c.diags.list.n = 0;
		compilation_close(&c);
		return COMPILE_DONE;
	}
	if (c.diags.errors > errors)
		return compilation_close(&c);
	sites_resolve(&c);
	check_unit(&c.unit);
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
