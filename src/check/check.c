/*
 * Inference. A variable or a map has the common type of all that is stored in it, and what is
 * stored may depend on that type. So each pass reads the types that the pass before found, and
 * gathers new ones from nothing, until two passes agree.
 */
#include "check/check.h"

enum {
	FREE_PASSES = 12, /* after these, types only widen */
	SPARE_PASSES = 32,
};

static bool same_shape(const struct map_shape *a, const struct map_shape *b)
{
	return type_equal(a->key, b->key) && type_equal(a->value, b->value) &&
	       a->agg.kind == b->agg.kind && a->is_stored == b->is_stored;
}

static void begin_pass(struct checker *ck)
{
	ck->met_unknown = false;
	ck->weight = 0;
	ck->repeats = 1;
	vec_each(each, &ck->unit->maps) {
		struct map *map = *each;

		map->is_used = false;
		if (!ck->only_widens)
			map->stored =
				(struct map_shape){ &type_pending, &type_pending, { 0 }, false };
	}
	vec_each(handler, &ck->unit->handlers)
		vec_each(var, &(*handler)->vars)
			if (!ck->only_widens)
				(*var)->stored = &type_pending;
}

/* Returns whether some type changed. */
static bool end_pass(struct checker *ck)
{
	bool changed = false;

	vec_each(map, &ck->unit->maps) {
		changed |= !same_shape(&(*map)->shape, &(*map)->stored);
		(*map)->shape = (*map)->stored;
	}
	vec_each(handler, &ck->unit->handlers)
		vec_each(var, &(*handler)->vars) {
			changed |= !type_equal((*var)->type, (*var)->stored);
			(*var)->type = (*var)->stored;
		}
	return changed;
}

static void run_pass(struct checker *ck, struct diags *heard)
{
	struct diags unheard = { .arena = ck->arena };

	*heard = unheard;
	ck->diags = heard;
	begin_pass(ck);
	vec_each(each, &ck->unit->handlers) {
		struct handler *handler = *each;

		ck->handler = handler;
		/* An absent probe may use types that are absent too. */
		ck->diags = handler->is_orphan && !ck->unit->diags->errors ? &unheard : heard;
		if (handler->predicate)
			check_condition(ck, handler->predicate);
		check_statement(ck, handler->body);
	}
	ck->diags = NULL;
}

static size_t count_storage(const struct unit *unit)
{
	size_t count = unit->maps.n;

	vec_each(handler, &unit->handlers)
		count += (*handler)->vars.n;
	return count;
}

static bool is_untyped_storage(const struct node *node)
{
	return (node->kind == NODE_VAR && node->var && node->var->type->kind == TYPE_ERROR) ||
	       (node->kind == NODE_MAP && node->map &&
		(node->map->shape.value->kind == TYPE_ERROR ||
		 node->map->shape.key->kind == TYPE_ERROR));
}

/* An error that feeds itself, as in `@a = @a.x`, is silent in the last pass. */
static void refuse_untyped(struct unit *unit, bool settled)
{
	vec_each(handler, &unit->handlers) {
		const struct node *node = node_find((*handler)->body, is_untyped_storage);

		if (node && !(*handler)->is_orphan) {
			diag_error(unit->diags, node->span,
				   "the type of %s cannot be inferred: it depends on itself",
				   span_text(unit->arena, node->span));
			return;
		}
	}
	if (!settled)
		diag_error(unit->diags, (struct span){ 0 },
			   "the types of the script's variables and maps keep growing");
}

void check_unit(struct unit *unit)
{
	struct checker ck = {
		.unit = unit,
		.arena = unit->arena,
		.settings = &unit->plan->settings,
		.diags = unit->diags,
	};
	struct diags heard;
	bool changed;

	vec_each(handler, &unit->handlers)
		scope_resolve(unit->arena, *handler);
	check_declare_maps(&ck);
	for (size_t pass = 0;; pass++) {
		ck.only_widens = pass > FREE_PASSES;
		run_pass(&ck, &heard);
		changed = end_pass(&ck);
		if (pass > SPARE_PASSES + 2 * count_storage(unit) ||
		    (!changed && (!ck.met_unknown || ck.assumes_zero)))
			break;
		ck.assumes_zero |= !changed;
	}
	vec_each(diag, &heard.list)
		arena_push(unit->arena, &unit->diags->list, *diag);
	unit->diags->errors += heard.errors;
	if (!unit->diags->errors)
		refuse_untyped(unit, !changed);
	if (!unit->diags->errors)
		vec_each(handler, &unit->handlers)
			resets_fold(*handler);
	hash_free(&ck.maps);
}
