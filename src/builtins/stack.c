/* Stacks and symbols: addresses now, and names when user space prints them. */
#include "builtins/builtins.h"

#include "lang/settings.h"

enum {
	DEFAULT_DEPTH = 127,
	MAX_DEPTH = 1024,
};

static const struct type *stack_check(struct checker *ck, struct node *call)
{
	struct type *type = type_new(ck->arena, call->builtin->data, sizeof(struct etr_stack));
	struct node *first = kid_or_null(call, 0);
	bool has_mode = first && (first->kind == NODE_NAME || call->kids.n == 2);
	struct node *depth = kid_or_null(call, has_mode);
	int mode = has_mode ? builtin_word(ck, call, first, stack_mode_names)
			    : (int)ck->settings->stack_mode;

	if (mode < 0 || (depth && type_is_unknown(check_value(ck, depth))))
		return &type_error;
	if (mode == STACK_BUILD_ID && type->kind == TYPE_KSTACK && has_mode)
		return check_fail(ck, first, "build_id is for user stacks");
	if (depth && (!depth->is_const || depth->type->kind != TYPE_INT))
		return check_fail(ck, depth, "the depth of %s() must be a literal integer",
				  call->name);
	if (depth && !builtin_in_range(ck, call, depth, "the depth", 1, MAX_DEPTH))
		return &type_error;
	type->stack_mode =
		mode == STACK_BUILD_ID && type->kind == TYPE_KSTACK ? STACK_BPFTRACE : mode;
	call->value = depth ? depth->value : DEFAULT_DEPTH;
	ck->unit->stack_depth = MAX(ck->unit->stack_depth, call->value);
	return type;
}

static value_t stack_emit(struct codegen *cg, struct node *call)
{
	value_t stack = cg_result(cg, call);
	uint32_t top = cg->frame_top, taken = 8 * call->value, size = 8 * cg->unit->stack_depth;
	value_t frames = cg_temp(cg, size);

	cg_zero(cg, cg_offset(cg, frames, taken), size - taken);
	cg_do(cg, "etr_take_stack", cg->fn->ctx, stack, frames, cg_int(cg, call->value),
	      cg_int(cg, call->type->kind == TYPE_USTACK));
	cg->frame_top = top;
	return stack;
}

static void stack_needs(const struct node *call, struct probe_needs *needs)
{
	needs->exact_ip |= call->builtin->data == TYPE_USTACK;
}

static const struct type *symbol_check(struct checker *ck, struct node *call)
{
	enum type_kind kind = call->builtin->data;

	return type_new(ck->arena, kind, kind == TYPE_USYM ? sizeof(struct etr_usym) : 8);
}

value_t builtin_symbol(struct codegen *cg, const struct node *call, value_t address)
{
	value_t slot = cg_result(cg, call);

	cg_store(cg, slot, address);
	if (call->type->kind == TYPE_USYM)
		cg_store(cg, cg_offset(cg, slot, offsetof(struct etr_usym, pid)),
			 cg_op(cg, LLVMLShr, cg_call(cg, "etr_pid_tgid"), cg_int(cg, 32)));
	return slot;
}

static value_t symbol_emit(struct codegen *cg, struct node *call)
{
	return builtin_symbol(cg, call, cg_expr(cg, kid(call, 0)));
}

#define STACK(called, kind)                       \
	{ .name = (called),                       \
	  .params = { P_OPTIONAL, P_RAW, P_RAW }, \
	  .flags = BUILTIN_BARE,                  \
	  .data = (kind),                         \
	  .check = stack_check,                   \
	  .emit = stack_emit,                     \
	  .needs = stack_needs }
#define SYMBOL(called, kind)       \
	{ .name = (called),        \
	  .params = { P_ADDRESS }, \
	  .data = (kind),          \
	  .check = symbol_check,   \
	  .emit = symbol_emit }

const struct builtin stack_builtins[] = {
	STACK("kstack", TYPE_KSTACK), STACK("stack", TYPE_KSTACK),
	STACK("ustack", TYPE_USTACK), STACK("dw_ustack", TYPE_USTACK),
	SYMBOL("ksym", TYPE_KSYM),    SYMBOL("sym", TYPE_KSYM),
	SYMBOL("usym", TYPE_USYM),    { 0 },
};
