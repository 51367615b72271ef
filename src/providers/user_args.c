/* The signatures of probes in user functions. */
#include "providers/user_args.h"

#include "providers/user_abi.h"
#include "providers/user_match.h"

struct describer {
	struct arena *arena;
	struct user_file *file;
	uint64_t address;
	struct debug_function function;
	struct signature *signature;
	VEC(struct etr_operand) operands;
};

static struct signature *untyped_signature(struct arena *arena, enum user_place place)
{
	struct signature *signature = arena_new(arena, struct signature);
	struct probe_arg word = { .type = type_in_space(arena, &type_uint64, SPACE_USER),
				  .source = ARG_CONTEXT };

	if (place == PLACE_RETURN) {
		word.name = "retval";
		word.offset = X86_AX;
		signature->retval = word;
		signature->why_no_named = "a function's arguments are gone by the time it returns";
		return signature;
	}
	for (unsigned int i = 0; i < X86_ARGUMENTS; i++) {
		word.name = arena_format(arena, "arg%u", i);
		word.offset = x86_argument_offset(i);
		arena_push(arena, &signature->positional, word);
	}
	signature->why_no_named =
		"there is no DWARF for this function: build it with -g, install its "
		"debug file, or use arg0 to arg5";
	return signature;
}

/* A `void *` says nothing, and scripts do arithmetic on what malloc() returns, so it stays a
 * number. */
static void type_result(struct describer *d)
{
	const struct type *type = user_type(&d->file->types, d->function.result);

	if (type_is_scalar(type) && (type->kind != TYPE_POINTER || type->elem->kind != TYPE_VOID))
		d->signature->retval.type = type_in_space(d->arena, type, SPACE_USER);
}

static void cannot_read(struct probe_arg *arg, const char *why)
{
	arg->source = ARG_UNREADABLE;
	arg->why = why;
}

static void use_location(struct describer *d, struct probe_arg *arg, struct debug_location at)
{
	int base =
		at.kind == DEBUG_CONSTANT ? ETR_NO_REGISTER : x86_dwarf_register(at.dwarf_register);

	if (at.kind == DEBUG_NOWHERE) {
		cannot_read(arg, "the compiler optimised it away");
	} else if (at.kind == DEBUG_COMPLEX) {
		cannot_read(arg, "the compiler keeps it in no one register or stack slot");
	} else if (base < 0) {
		cannot_read(arg, "it is in a floating-point register");
	} else if (at.kind == DEBUG_REGISTER && !at.offset && arg->type->size <= 8) {
		arg->source = ARG_CONTEXT;
		arg->offset = base;
	} else if (!type_is_scalar(arg->type)) {
		cannot_read(arg, "only integers and pointers can be read at this place");
	} else {
		arg->source = ARG_OPERAND;
		arg->offset = d->operands.n;
		arena_push(d->arena, &d->operands,
			   { .displacement = at.offset,
			     .base = base,
			     .index = ETR_NO_REGISTER,
			     .size = arg->type->size,
			     .is_signed = arg->type->is_signed,
			     .in_memory = at.kind == DEBUG_MEMORY });
	}
}

static void use_convention(struct describer *d, struct probe_arg *arg, struct abi_place at)
{
	arg->offset = at.offset;
	if (at.by_address)
		arg->type = type_pointer(d->arena, arg->type, SPACE_USER);
	if (at.kind == ABI_REGISTER)
		arg->source = ARG_CONTEXT;
	else if (at.kind == ABI_STACK)
		arg->source = ARG_STACK;
	else if (at.kind == ABI_SPLIT)
		cannot_read(arg, "it is passed in two registers");
	else if (at.kind == ABI_VECTOR)
		cannot_read(arg, "it is in a floating-point register");
	else
		cannot_read(arg, "etr cannot tell where it is passed");
}

/* A location for the function as a whole may hold only after the prologue. */
static bool holds_at_entry(struct debug_location at)
{
	int reg = x86_dwarf_register(at.dwarf_register);

	if (at.kind == DEBUG_REGISTER)
		return reg >= 0 && (at.is_listed || (X86_BIT(reg) & X86_ARGUMENT_BITS));
	if (at.kind == DEBUG_MEMORY)
		return at.is_listed && reg == X86_SP && at.offset >= 8;
	return at.kind == DEBUG_CONSTANT;
}

static bool keeps_convention(struct describer *d)
{
	struct elf_range range;
	const struct elf_function *symbol = elf_file_function_at(d->file->elf, d->address, &range);

	if (d->file->code.image.is_go || d->function.is_nocall ||
	    (symbol && user_is_clone(symbol->name)))
		return false;
	/* A private function may lose the parameters that it does not use. */
	vec_each(parameter, &d->function.parameters)
		if (!d->function.is_external && parameter->name &&
		    (parameter->location.kind == DEBUG_NOWHERE ||
		     parameter->location.kind == DEBUG_CONSTANT))
			return false;
	return true;
}

static void place_at_entry(struct describer *d, struct probe_arg *arg, struct debug_location at,
			   const struct abi_place *convention)
{
	if (convention && (convention->by_address || !holds_at_entry(at)))
		use_convention(d, arg, *convention);
	else if (holds_at_entry(at) || at.kind == DEBUG_NOWHERE || at.kind == DEBUG_COMPLEX)
		use_location(d, arg, at);
	else
		cannot_read(arg, "the compiler does not say where it is at the function's entry");
}

static void name_arguments(struct describer *d, enum user_place place)
{
	const struct abi_place *convention = NULL;

	if (place == PLACE_ENTRY && keeps_convention(d))
		convention = abi_place_arguments(d->file->types.info, &d->function, d->arena);
	d->signature->has_named = true;
	d->signature->why_no_named = NULL;
	for (size_t i = 0; i < d->function.parameters.n; i++) {
		const struct debug_parameter *parameter = &d->function.parameters.v[i];
		const struct type *type = user_type(&d->file->types, parameter->type);
		struct probe_arg arg = { .type = type_in_space(d->arena, type, SPACE_USER) };

		if (!parameter->name || type->kind == TYPE_VOID)
			continue;
		type_complete(type);
		arg.name = arena_strdup(d->arena, parameter->name);
		if (place == PLACE_ENTRY)
			place_at_entry(d, &arg, parameter->location,
				       convention ? &convention[i] : NULL);
		else
			use_location(d, &arg, parameter->location);
		arena_push(d->arena, &d->signature->named, arg);
	}
}

static bool find_function(struct describer *d, enum user_place place)
{
	struct debuginfo *info = elf_file_debuginfo(d->file->elf);

	d->file->types.arena = d->arena;
	d->file->types.info = info;
	if (!info)
		return false;
	if (place == PLACE_INSIDE)
		return debug_function_around(info, d->address, d->arena, &d->function);
	return debug_function_at(info, d->address, d->arena, &d->function);
}

void user_args_describe(struct probe_env *env, struct user_file *file, uint64_t address,
			enum user_place place, const struct probe_needs *needs, struct site *site)
{
	struct describer d = { .arena = env->arena, .file = file, .address = address };
	const struct signature **untyped =
		place == PLACE_RETURN ? &file->at_return : &file->at_entry;
	bool wants_types = place == PLACE_RETURN ? needs->retval || needs->listing : needs->named;

	if (!*untyped)
		*untyped = untyped_signature(env->arena, place);
	site->signature = *untyped;
	if (!wants_types || !find_function(&d, place))
		return;
	d.signature = arena_copy(env->arena, *untyped, sizeof(**untyped));
	/* -lv shows a result only where the names are known. */
	d.signature->has_named = needs->listing;
	if (place == PLACE_RETURN)
		type_result(&d);
	else
		name_arguments(&d, place);
	site->signature = d.signature;
	site->operands = d.operands.v;
	site->n_operands = d.operands.n;
}
