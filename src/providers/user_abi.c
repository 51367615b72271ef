/*
 * The calling convention, applied to DWARF's types. Unoptimised code needs it: its DWARF gives only
 * the stack slots that the prologue is yet to fill.
 */
#include "providers/user_abi.h"

#include <string.h>

#include "x86/registers.h"

enum {
	VECTOR_ARGUMENTS = 8,
	MAX_PARTS = 4096, /* members looked at in one type */
	MAX_DEPTH = 32,
};

enum word_class {
	WORD_EMPTY,
	WORD_VECTOR,
	WORD_INTEGER,
};

/* How a value is passed. */
struct passing {
	struct debuginfo *info;
	struct arena *arena;
	enum word_class words[2];
	uint64_t size, align;
	size_t parts;
	bool in_memory, by_address, is_x87, is_unknown, is_aggregate;
};

static void mark(struct passing *p, uint64_t offset, uint64_t size, enum word_class class)
{
	for (size_t i = 0; i < ARRAY_SIZE(p->words); i++)
		if (offset < 8 * (i + 1) && offset + size > 8 * i)
			p->words[i] = MAX(p->words[i], class);
}

static void classify(struct passing *p, const struct debug_type_ref *ref, uint64_t offset,
		     int depth);

static void classify_members(struct passing *p, const struct debug_type *type, uint64_t offset,
			     int depth)
{
	struct debug_members members = debug_members(p->info, type->ref, p->arena);

	p->by_address |= members.is_nontrivial;
	vec_each(member, &members.all) {
		if (member->bit_width)
			mark(p, offset + member->bit_offset / 8, 1, WORD_INTEGER);
		else
			classify(p, member->type, offset + member->bit_offset / 8, depth + 1);
	}
}

static void classify_elements(struct passing *p, const struct debug_type *type, uint64_t offset,
			      int depth)
{
	uint64_t step = debug_type(p->info, type->elem).size;

	for (uint64_t at = 0; step && at < MIN(type->size, 16); at += step)
		classify(p, type->elem, offset + at, depth + 1);
}

static struct debug_type definition_of(struct debuginfo *info, const struct debug_type_ref *ref)
{
	struct debug_type type = debug_type(info, ref);

	if (type.is_declaration && type.name && type.kind != DEBUG_ENUM)
		return debug_type(info, debug_find_struct(info, type.name));
	return type;
}

static void classify(struct passing *p, const struct debug_type_ref *ref, uint64_t offset,
		     int depth)
{
	struct debug_type type = definition_of(p->info, ref);
	bool is_complex = type.kind == DEBUG_FLOAT && type.name && strstr(type.name, "omplex");
	uint64_t align = MAX(is_complex ? type.size / 2 : type.size, 1);

	if (type.kind == DEBUG_VOID || depth > MAX_DEPTH || ++p->parts > MAX_PARTS) {
		p->is_unknown = true;
	} else if (type.kind == DEBUG_STRUCT || type.kind == DEBUG_UNION) {
		classify_members(p, &type, offset, depth);
	} else if (type.kind == DEBUG_ARRAY) {
		classify_elements(p, &type, offset, depth);
	} else {
		p->align = MAX(p->align, MIN(align, 64));
		p->in_memory |= offset % align != 0;
		p->is_x87 |=
			type.kind == DEBUG_FLOAT && type.name && strstr(type.name, "long double");
		/* Whether a wide vector goes in a register depends on the compiler's options. */
		p->is_unknown |= type.kind == DEBUG_VECTOR && type.size > 16;
		if (type.kind == DEBUG_FLOAT || type.kind == DEBUG_VECTOR)
			mark(p, offset, align == 16 ? 8 : type.size, WORD_VECTOR);
		else
			mark(p, offset, type.size, WORD_INTEGER);
	}
}

static struct passing passing_of(struct debuginfo *info, const struct debug_type_ref *ref,
				 struct arena *arena)
{
	struct debug_type type = definition_of(info, ref);
	struct passing p = { .info = info, .arena = arena, .size = type.size, .align = 8 };

	classify(&p, ref, 0, 0);
	p.is_aggregate =
		type.kind == DEBUG_STRUCT || type.kind == DEBUG_UNION || type.kind == DEBUG_ARRAY;
	p.in_memory |= p.size > 16 && (p.is_aggregate || !p.is_x87);
	return p;
}

/* What the arguments so far have used up. */
struct cursor {
	unsigned int integers, vectors;
	uint64_t stack;
};

static struct abi_place place(struct cursor *used, struct passing p)
{
	struct abi_place at = { .kind = ABI_VECTOR, .by_address = p.by_address };

	if (p.by_address)
		p = (struct passing){ .words = { WORD_INTEGER }, .size = 8, .align = 8 };

	unsigned int integers = (p.words[0] == WORD_INTEGER) + (p.words[1] == WORD_INTEGER);
	unsigned int vectors = (p.words[0] == WORD_VECTOR) + (p.words[1] == WORD_VECTOR);

	if (p.in_memory || p.is_x87 || used->integers + integers > X86_ARGUMENTS ||
	    used->vectors + vectors > VECTOR_ARGUMENTS) {
		used->stack = ROUND_UP(used->stack, p.align);
		at.kind = ABI_STACK;
		at.offset = 8 + used->stack;
		used->stack += ROUND_UP(p.size, 8);
		return at;
	}
	if (integers) {
		at.kind = p.size > 8 ? ABI_SPLIT : ABI_REGISTER;
		at.offset = x86_argument_offset(used->integers);
	} else if (!vectors) {
		at.kind = ABI_UNKNOWN; /* an empty struct is not passed at all */
	}
	used->integers += integers;
	used->vectors += vectors;
	return at;
}

/* Rust agrees with C on scalars alone. */
static bool is_predictable(const struct debug_function *function, const struct passing *p)
{
	return p->by_address || (!p->is_unknown && (function->is_c || !p->is_aggregate));
}

struct abi_place *abi_place_arguments(struct debuginfo *info, const struct debug_function *function,
				      struct arena *arena)
{
	struct abi_place *places = arena_array(arena, struct abi_place, function->parameters.n + 1);
	struct cursor used = { 0 };

	if (debug_type(info, function->result).ref) {
		struct passing result = passing_of(info, function->result, arena);

		if (!is_predictable(function, &result))
			return places;
		/* The caller passes the address for a result that fits no registers. */
		used.integers = result.in_memory || result.by_address;
	}
	for (size_t i = 0; i < function->parameters.n; i++) {
		struct passing p = passing_of(info, function->parameters.v[i].type, arena);

		if (!is_predictable(function, &p))
			break;
		places[i] = place(&used, p);
	}
	return places;
}
