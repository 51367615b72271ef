/* Slots: room for them in the frame, constant ones, and moving values between them. */
#include "codegen/emit.h"

enum {
	INLINE_COPY_BYTES = 96, /* more is left to a helper, which keeps programs short */
	INLINE_ZERO_BYTES = 128,
};

value_t cg_temp(struct codegen *cg, uint32_t size)
{
	uint32_t offset = cg->frame_top;

	cg->frame_top += ROUND_UP(MAX(size, 1), 8);
	cg->frame_size = MAX(cg->frame_size, cg->frame_top);
	return cg_offset(cg, cg->fn->frame, offset);
}

value_t cg_zeroed_temp(struct codegen *cg, uint32_t size)
{
	value_t temp = cg_temp(cg, size);

	cg_zero(cg, temp, ROUND_UP(size, 8));
	return temp;
}

value_t cg_result(struct codegen *cg, const struct node *node)
{
	return node->destination ? node->destination : cg_temp(cg, type_slot(node->type));
}

void cg_zero(struct codegen *cg, value_t to, uint32_t size)
{
	if (size > INLINE_ZERO_BYTES)
		cg_do(cg, "etr_zero", to, cg_int(cg, size));
	else
		for (uint32_t at = 0; at < size; at += 8)
			cg_store(cg, cg_offset(cg, to, at), cg_int(cg, 0));
}

void cg_copy(struct codegen *cg, value_t to, value_t from, uint32_t size)
{
	if (size > INLINE_COPY_BYTES)
		cg_helper(cg, probe_read_kernel, to, cg_int(cg, size), from);
	else
		for (uint32_t at = 0; at < size; at += 8)
			cg_store(cg, cg_offset(cg, to, at), cg_load(cg, cg_offset(cg, from, at)));
}

static size_t add_constant(struct codegen *cg, const void *data, uint32_t size)
{
	void **slot = hash_slot(&cg->constant_offsets, data, size);

	if (!*slot) {
		*slot = arena_copy(cg->arena, &cg->constants.len, sizeof(size_t));
		strbuf_add(&cg->constants, data, size);
		strbuf_fill(&cg->constants, '\0', 8 - size % 8);
	}
	return *(size_t *)*slot;
}

value_t cg_constant(struct codegen *cg, const void *data, uint32_t size)
{
	return cg_offset(cg, cg_global(cg, "etr_constants"), add_constant(cg, data, size));
}

value_t cg_constant_text(struct codegen *cg, const char *text, uint32_t slot)
{
	char *padded = xzalloc(slot);

	memcpy(padded, text, strnlen(text, slot - 1));

	value_t constant = cg_constant(cg, padded, slot);

	free(padded);
	return constant;
}

value_t cg_get(struct codegen *cg, const struct type *type, value_t slot)
{
	return type_is_scalar(type) ? cg_load(cg, slot) : slot;
}

void cg_put(struct codegen *cg, value_t slot, const struct type *to, value_t value,
	    const struct type *from)
{
	if (type_is_scalar(to)) {
		cg_store(cg, slot, value);
	} else if ((to->kind == TYPE_TUPLE || to->kind == TYPE_RECORD) && !type_equal(to, from)) {
		for (size_t i = 0; i < to->fields.n; i++) {
			const struct field *ours = &to->fields.v[i];
			struct field theirs = from->fields.v[i];

			if (ours->name)
				type_find_field(from, ours->name, &theirs);
			cg_put(cg, cg_offset(cg, slot, ours->offset), ours->type,
			       cg_get(cg, theirs.type, cg_offset(cg, value, theirs.offset)),
			       theirs.type);
		}
	} else {
		uint32_t size = MIN(type_slot(to), type_slot(from));

		if (value != slot)
			cg_copy(cg, slot, value, size);
		cg_zero(cg, cg_offset(cg, slot, size), type_slot(to) - size);
		/* A declared string has no room for the NUL of a full C array. */
		if (type_slot(from) > size)
			LLVMBuildStore(cg->builder, LLVMConstInt(cg->i8, 0, false),
				       cg_offset(cg, slot, size - 1));
	}
}

value_t cg_pick_text(struct codegen *cg, const struct node *call, const void *identity,
		     const char *(*text)(struct codegen *cg, size_t index), size_t count,
		     const char *otherwise, value_t index)
{
	void **table = hash_slot(&cg->text_tables, (const void *)&identity, sizeof(identity));
	value_t result = cg_result(cg, call);

	if (!*table) {
		uint32_t *starts = xcalloc(count + 1, sizeof(*starts));

		for (size_t i = 0; i <= count; i++) {
			const char *each = i < count ? text(cg, i) : NULL;

			each = each ? each : otherwise;
			starts[i] = add_constant(cg, each, strlen(each));
		}
		*table = cg_constant(cg, starts, (count + 1) * sizeof(*starts));
		free(starts);
	}
	cg_zero(cg, result, type_slot(call->type));
	cg_do(cg, "etr_pick_text", result, cg_int(cg, call->type->size), *table, cg_int(cg, count),
	      index, cg_global(cg, "etr_constants"));
	return result;
}
