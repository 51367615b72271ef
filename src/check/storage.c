/* Typing variables, and assignments to them and to maps. */
#include "check/check.h"

#include "check/expand.h"
#include "lang/limits.h"

static const char *written(struct checker *ck, const struct node *node)
{
	return expand_written_name(ck->arena, node->name);
}

static const struct type *refuse_undefined(struct checker *ck, const struct node *node)
{
	struct nearest search = { .wanted = written(ck, node) };

	vec_each(var, &ck->handler->vars)
		nearest_offer(&search, (*var)->name);
	check_fail(ck, node, "the variable %s is undefined here", search.wanted);
	if (!text_is(search.wanted, node->name))
		diag_hint(ck->diags, "a macro sees only the variables that are passed to it");
	else if (search.best && !text_is(search.best, search.wanted))
		diag_suggest(ck->diags, search.best);
	return &type_error;
}

const struct type *check_var(struct checker *ck, struct node *node)
{
	const struct var *var = node->var;

	if (!var)
		return refuse_undefined(ck, node);

	const struct type *type = var->type->kind == TYPE_PENDING ? var->stored : var->type;

	return check_settled(ck, type->kind == TYPE_PENDING ? check_unknown(ck) : type);
}

static bool fits_fixed_type(struct checker *ck, const struct node *value, const struct type *fixed,
			    const struct type *type)
{
	if (type_is_number(fixed) && type_is_number(type))
		return !value->is_literal ||
		       (check_wrap(fixed, value->value) == value->value &&
			((int64_t)value->value >= 0 || fixed->is_signed == type->is_signed));

	const struct type *common = check_join(ck, value, fixed, type, JOIN_QUIET);

	/* A C char[N] brings room for a mark, which a string of another size can do without. */
	return common && common->kind == fixed->kind &&
	       (fixed->kind == TYPE_STRING ? common->size == fixed->size
					   : type_slot(common) == type_slot(fixed));
}

void check_var_store(struct checker *ck, struct node *target, const struct node *value,
		     const struct type *type, unsigned int flags)
{
	struct var *var = target->var;

	if (target->shadows) {
		check_fail(ck, target, "%s is already defined, and may not be shadowed",
			   written(ck, target));
		return;
	}
	if (!var)
		return;
	if (var->has_fixed_type) {
		if (type_is_unknown(type) || type_is_unknown(var->stored) ||
		    fits_fixed_type(ck, value, var->stored, type))
			return;
		if (type_is_number(var->stored) && type_is_number(type))
			check_fail(ck, value, "this is out of range for %s, which is declared %s",
				   written(ck, target), check_type_name(ck, var->stored));
		else
			check_fail(ck, value, "%s is declared %s, and cannot hold %s",
				   written(ck, target), check_type_name(ck, var->stored),
				   check_type_name(ck, type));
		return;
	}

	const struct type *common = check_join(ck, value, var->stored, type, flags);

	if (common)
		var->stored = common;
	else
		check_fail(ck, value, "%s holds %s, and cannot also hold %s", written(ck, target),
			   check_type_name(ck, var->stored), check_type_name(ck, type));
}

static const struct type *check_stored_value(struct checker *ck, struct node *value)
{
	const struct type *type = check_value(ck, value);

	if (type->size > LIMIT_VALUE_BYTES)
		return check_fail(ck, value, "this value is larger than the limit of %d bytes",
				  LIMIT_VALUE_BYTES);
	return type;
}

void check_let(struct checker *ck, struct node *node)
{
	struct node *target = kid(node, 0), *value = kid(node, 2);

	if (kid(node, 1) && !target->shadows) {
		target->var->has_fixed_type = true;
		target->var->stored = check_type(ck, kid(node, 1));
		if (target->var->stored->kind == TYPE_VOID)
			target->var->stored =
				check_fail(ck, kid(node, 1), "a variable cannot be void");
	}
	check_var_store(ck, target, value ? value : node,
			value ? check_stored_value(ck, value) : &type_pending, 0);
}

static void assign_to_map(struct checker *ck, struct node *node)
{
	struct node *target = kid(node, 0), *value = kid(node, 1);
	struct map *map = check_map_element(ck, target, kid(target, 0));
	struct aggregate agg = { .kind = AGG_NONE };

	map->is_assigned = true;
	ck->aggregating = value;
	check_stored_value(ck, value);
	if (node_calls(value, BUILTIN_AGGREGATES))
		agg = type_is_unknown(value->type)
			      ? (struct aggregate){ .kind = value->builtin->data }
			      : ck->aggregate;
	if (value->kind == NODE_MAP && value->map && check_map_shape(value->map)->agg.kind &&
	    !type_is_unknown(value->type)) {
		check_fail(ck, value, "%s is an aggregation, so storing its value needs a cast",
			   value->name);
		diag_hint(ck->diags, "write (int64)%s", span_text(ck->arena, value->span));
	}
	check_map_store(ck, value, map, value->type, &agg, 0);
}

/* `x OP= y`, `x++` and `x--`. A map's missing key counts as 0. */
static const struct type *update(struct checker *ck, struct node *node)
{
	struct node *target = kid(node, 0), *value = kid_or_null(node, 1);
	const struct type *operand = value ? check_value(ck, value) : &type_zero, *old;
	struct map *map = NULL;

	if (target->kind == NODE_VAR) {
		old = check_expr(ck, target);
	} else {
		map = check_map_element(ck, target, kid(target, 0));
		map->is_assigned |= node->op != OP_ADD && node->op != OP_SUB;
		old = map->shape.agg.kind ? &type_zero : check_map_shape(map)->value;
		target->type = old = old->kind == TYPE_PENDING ? &type_zero : old;
	}

	const struct type *type = check_arithmetic(ck, node, old, operand);

	if (ck->is_unevaluated)
		return type_is_unknown(type) ? type : check_settled(ck, old);
	if (map)
		check_map_store(ck, node, map, type, &(struct aggregate){ .kind = AGG_NONE },
				JOIN_QUIET);
	else
		check_var_store(ck, target, node, type, JOIN_QUIET);
	return type_is_unknown(type) ? type : check_settled(ck, old);
}

const struct type *check_assignment(struct checker *ck, struct node *node)
{
	struct node *target = kid(node, 0);

	if (target->kind != NODE_VAR && target->kind != NODE_MAP) {
		check_fail(ck, target, "only a variable or a map can be assigned to");
		if (target->kind == NODE_FIELD || target->kind == NODE_INDEX ||
		    target->op == OP_DEREF)
			diag_hint(ck->diags, "memory, tuples and records are immutable");
		else if (target->name)
			diag_hint(ck->diags, "did you mean $%s or @%s?", target->name,
				  target->name);
		return &type_error;
	}
	if (node->op)
		return update(ck, node);
	if (target->kind == NODE_MAP)
		assign_to_map(ck, node);
	else
		check_var_store(ck, target, kid(node, 1), check_stored_value(ck, kid(node, 1)), 0);
	return &type_void;
}
