/* Unary and binary operators. src/check/operators.c folds constants to the same results. */
#include "codegen/emit.h"

value_t cg_unary(struct codegen *cg, struct node *node)
{
	struct node *operand = kid(node, 0);

	switch (node->op) {
	case OP_NOT:
		return cg_widen(cg, LLVMBuildNot(cg->builder, cg_condition(cg, operand), ""));
	case OP_NEGATE:
		return LLVMBuildNeg(cg->builder, cg_expr(cg, operand), "");
	case OP_INVERT:
		return LLVMBuildNot(cg->builder, cg_expr(cg, operand), "");
	default:
		break;
	}
	if (operand->inner)
		return cg_object_address(cg, operand);
	if (operand->kind == NODE_VAR)
		return cg_call(cg, "etr_address_of", cg_var_slot(cg, operand->var));

	struct cg_entry entry = cg_map_entry(cg, operand->map, kid(operand, 0));

	return cg_call(cg, "etr_address_of", cg_map_find(cg, &entry));
}

/* Negates @value if @sign is all ones. */
static value_t with_sign(struct codegen *cg, value_t value, value_t sign)
{
	return cg_op(cg, LLVMSub, cg_op(cg, LLVMXor, value, sign), sign);
}

/* Hidden from the optimiser, which would make branches of it for the verifier to multiply. */
static value_t sign_of(struct codegen *cg, value_t value)
{
	value_t sign = cg_op(cg, LLVMAShr, value, cg_int(cg, 63));

	return LLVMIsConstant(sign) ? sign : cg_asm(cg, "", "=r,0", sign);
}

/* BPF has signed division only from Linux 6.6. */
value_t cg_divide(struct codegen *cg, enum op op, bool is_signed, value_t a, value_t b)
{
	LLVMOpcode opcode = op == OP_DIV ? LLVMUDiv : LLVMURem;

	if (!is_signed)
		return cg_op(cg, opcode, a, b);

	value_t a_sign = sign_of(cg, a), b_sign = sign_of(cg, b);
	value_t result = cg_op(cg, opcode, with_sign(cg, a, a_sign), with_sign(cg, b, b_sign));

	return with_sign(cg, result, op == OP_DIV ? cg_op(cg, LLVMXor, a_sign, b_sign) : a_sign);
}

static value_t checked_divide(struct codegen *cg, const struct node *node, value_t a, value_t b)
{
	if (LLVMIsAConstantInt(b) && !LLVMIsNull(b))
		return cg_divide(cg, node->op, node->is_signed, a, b);

	struct cg_branch divisor = cg_if(cg, cg_nonzero(cg, b));

	cg_else(cg, &divisor, cg_divide(cg, node->op, node->is_signed, a, b));
	cg_fault(cg, node, "division by zero, which gave 1");
	return cg_end(cg, &divisor, cg_int(cg, 1));
}

static value_t element_size(struct codegen *cg, const struct type *pointer)
{
	type_complete(pointer->elem);
	return cg_int(cg, MAX(pointer->elem->size, 1));
}

value_t cg_arithmetic(struct codegen *cg, const struct node *node, value_t a,
		      const struct type *left, value_t b, const struct type *right)
{
	static const LLVMOpcode opcodes[] = {
		[OP_ADD] = LLVMAdd,	[OP_SUB] = LLVMSub,   [OP_MUL] = LLVMMul,
		[OP_BIT_AND] = LLVMAnd, [OP_BIT_OR] = LLVMOr, [OP_BIT_XOR] = LLVMXor,
	};
	bool left_points = left->kind == TYPE_POINTER, right_points = right->kind == TYPE_POINTER;

	switch (node->op) {
	case OP_DIV:
	case OP_MOD:
		return checked_divide(cg, node, a, b);
	case OP_SHL:
		return cg_op(cg, LLVMShl, a, cg_op(cg, LLVMAnd, b, cg_int(cg, 63)));
	case OP_SHR:
		return cg_op(cg, node->is_signed ? LLVMAShr : LLVMLShr, a,
			     cg_op(cg, LLVMAnd, b, cg_int(cg, 63)));
	case OP_ADD:
	case OP_SUB:
		if (left_points && !right_points)
			b = cg_op(cg, LLVMMul, b, element_size(cg, left));
		else if (right_points && !left_points && node->op == OP_ADD)
			a = cg_op(cg, LLVMMul, a, element_size(cg, right));
		break;
	default:
		break;
	}
	return cg_op(cg, opcodes[node->op], a, b);
}

static value_t emit_logic(struct codegen *cg, struct node *node)
{
	value_t first = cg_condition(cg, kid(node, 0));
	struct cg_branch undecided =
		cg_if(cg, node->op == OP_AND ? first : LLVMBuildNot(cg->builder, first, ""));

	cg->branches++;
	cg_else(cg, &undecided, cg_widen(cg, cg_condition(cg, kid(node, 1))));
	cg->branches--;
	return cg_end(cg, &undecided, cg_int(cg, node->op == OP_OR));
}

static value_t widened(struct codegen *cg, value_t value, const struct type *from,
		       const struct type *to)
{
	if (type_equal(from, to))
		return value;

	value_t slot = cg_temp(cg, type_slot(to));

	cg_put(cg, slot, to, value, from);
	return slot;
}

/* Equal values are equal bytes. The shorter of two strings has its NUL within its own slot. */
static value_t slots_differ(struct codegen *cg, struct node *node, value_t a, value_t b)
{
	const struct type *left = kid(node, 0)->type, *right = kid(node, 1)->type;
	uint32_t size = MIN(type_slot(left), type_slot(right));

	if (node->common->kind != TYPE_STRING) {
		a = widened(cg, a, left, node->common);
		b = widened(cg, b, right, node->common);
		size = type_slot(node->common);
	}
	return cg_call(cg, "etr_differ", a, b, cg_int(cg, size));
}

static value_t emit_comparison(struct codegen *cg, struct node *node, value_t a, value_t b)
{
	static const LLVMIntPredicate predicates[][2] = {
		[OP_EQ] = { LLVMIntEQ, LLVMIntEQ },   [OP_NE] = { LLVMIntNE, LLVMIntNE },
		[OP_LT] = { LLVMIntULT, LLVMIntSLT }, [OP_LE] = { LLVMIntULE, LLVMIntSLE },
		[OP_GT] = { LLVMIntUGT, LLVMIntSGT }, [OP_GE] = { LLVMIntUGE, LLVMIntSGE },
	};

	if (!type_is_scalar(node->common)) {
		a = slots_differ(cg, node, a, b);
		b = cg_int(cg, 0);
	}
	return cg_widen(cg, cg_compare(cg, predicates[node->op][node->is_signed], a, b));
}

value_t cg_binary(struct codegen *cg, struct node *node)
{
	uint32_t top = cg->frame_top;
	value_t a, b, result;

	if (node->op == OP_AND || node->op == OP_OR)
		return emit_logic(cg, node);
	cg_operands(cg, kid(node, 0), kid(node, 1), &a, &b);
	if (op_compares(node->op))
		result = emit_comparison(cg, node, a, b);
	else
		result = cg_arithmetic(cg, node, a, kid(node, 0)->type, b, kid(node, 1)->type);
	cg->frame_top = top;
	return result;
}
