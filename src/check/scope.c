/*
 * Which variable a name means. A variable lives in the block that first sets it. Old scripts read
 * one after that block, and then all the closed variables of that name become one, for the probe.
 */
#include "check/check.h"

struct scopes {
	struct arena *arena;
	struct handler *handler;
	struct hash visible;
	VEC(struct var *) open; /* innermost last */
};

static struct var *declare(struct scopes *scopes, struct node *node, bool is_let)
{
	struct var *var = arena_new(scopes->arena, struct var);

	*var = (struct var){ node->name, &type_pending, &type_pending, .is_let = is_let };
	arena_push(scopes->arena, &scopes->handler->vars, var);
	vec_push(&scopes->open, var);
	*hash_slot_text(&scopes->visible, node->name) = var;
	return var;
}

static void close_to(struct scopes *scopes, size_t mark)
{
	for (; scopes->open.n > mark; scopes->open.n--)
		*hash_slot_text(&scopes->visible, vec_last(&scopes->open)->name) = NULL;
}

static struct var *hoist(struct scopes *scopes, const char *name)
{
	struct var *first = NULL;

	vec_each(var, &scopes->handler->vars) {
		if ((*var)->is_let || !text_is((*var)->name, name))
			continue;
		if (first)
			(*var)->merged = first;
		else
			first = *var;
	}
	if (first) {
		first->is_hoisted = true;
		*hash_slot_text(&scopes->visible, name) = first;
	}
	return first;
}

/* `let` and `for` always make a new variable. */
static void introduce(struct scopes *scopes, struct node *node)
{
	node->var = hash_get_text(&scopes->visible, node->name);
	node->shadows = node->var != NULL;
	if (!node->var)
		node->var = declare(scopes, node, true);
}

static void resolve(struct scopes *scopes, struct node *node);

static void resolve_kids(struct scopes *scopes, struct node *node, size_t from, size_t to)
{
	for (size_t i = from; i < to; i++)
		resolve(scopes, kid(node, i));
}

static void resolve(struct scopes *scopes, struct node *node)
{
	if (!node)
		return;

	size_t mark = scopes->open.n, count = node->kids.n;

	if (node->kind == NODE_VAR) {
		node->var = hash_get_text(&scopes->visible, node->name);
		if (!node->var)
			node->var = hoist(scopes, node->name);
	} else if (node->kind == NODE_ASSIGN && !node->op && kid(node, 0)->kind == NODE_VAR) {
		struct node *target = kid(node, 0);

		resolve(scopes, kid(node, 1));
		target->var = hash_get_text(&scopes->visible, target->name);
		if (!target->var)
			target->var = declare(scopes, target, false);
	} else if (node->kind == NODE_LET) {
		resolve_kids(scopes, node, 1, count);
		introduce(scopes, kid(node, 0));
	} else if (node->kind == NODE_FOR_RANGE || node->kind == NODE_FOR_MAP) {
		resolve_kids(scopes, node, 1, count - 1);
		introduce(scopes, kid(node, 0));
		resolve(scopes, kid(node, count - 1));
		close_to(scopes, mark);
	} else {
		resolve_kids(scopes, node, 0, count);
		if (node->kind == NODE_BLOCK)
			close_to(scopes, mark);
	}
}

static void follow_merges(struct node *node)
{
	if (!node)
		return;
	if (node->var && node->var->merged)
		node->var = node->var->merged;
	vec_each(each, &node->kids)
		follow_merges(*each);
}

void scope_resolve(struct arena *arena, struct handler *handler)
{
	struct scopes scopes = { .arena = arena, .handler = handler };

	resolve(&scopes, handler->predicate);
	resolve(&scopes, handler->body);
	follow_merges(handler->predicate);
	follow_merges(handler->body);
	hash_free(&scopes.visible);
	vec_free(&scopes.open);
}
