/* Types in DWARF. A reference to one is the address of its entry. */
#include "base/text.h"
#include "symbols/debug_private.h"

static bool die_of(struct debuginfo *info, const struct debug_type_ref *ref, Dwarf_Die *die)
{
	return ref && dwarf_die_addr_die(info->dwarf, (void *)ref, die);
}

const struct debug_type_ref *debug_type_of(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	Dwarf_Die type;

	if (!dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), &type))
		return NULL;
	/* With -fdebug-types-section a stub stands for the type. */
	if (dwarf_attr(&type, DW_AT_signature, &attribute) && !dwarf_formref_die(&attribute, &type))
		return NULL;
	return type.addr;
}

static bool is_alias(int tag)
{
	return tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
	       tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type;
}

/* Sets *@name to the last typedef on the way. */
static bool peel(struct debuginfo *info, const struct debug_type_ref *ref, Dwarf_Die *die,
		 const char **name)
{
	for (int i = 0; i < DEBUG_MAX_NESTING && die_of(info, ref, die); i++) {
		if (!is_alias(dwarf_tag(die)))
			return true;
		if (dwarf_tag(die) == DW_TAG_typedef)
			*name = dwarf_diename(die);
		ref = debug_type_of(die);
	}
	return false;
}

static void describe_base(Dwarf_Die *die, struct debug_type *type)
{
	uint64_t encoding = debug_number(die, DW_AT_encoding, 0);

	type->is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
	type->is_char = type->name && text_is(type->name, "char") && type->size == 1;
	if (encoding == DW_ATE_boolean)
		type->kind = DEBUG_BOOL;
	else if (encoding == DW_ATE_float || encoding == DW_ATE_complex_float ||
		 encoding == DW_ATE_decimal_float)
		type->kind = DEBUG_FLOAT;
	else if (type->size)
		type->kind = DEBUG_INT;
}

static void describe_enum(struct debuginfo *info, Dwarf_Die *die, struct debug_type *type)
{
	const char *unused;
	Dwarf_Die base;
	uint64_t encoding = debug_number(peel(info, type->elem, &base, &unused) ? &base : die,
					 DW_AT_encoding, DW_ATE_signed);

	type->kind = DEBUG_ENUM;
	type->is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
}

static void describe_array(Dwarf_Die *die, struct debug_type *type)
{
	Dwarf_Word size;
	Dwarf_Die range;

	type->kind = debug_flag(die, DW_AT_GNU_vector) ? DEBUG_VECTOR : DEBUG_ARRAY;
	type->size = dwarf_aggregate_size(die, &size) ? 0 : size;
	debug_each_child(&range, die)
		if (dwarf_tag(&range) == DW_TAG_subrange_type &&
		    type->dimensions < DEBUG_DIMENSIONS)
			type->counts[type->dimensions++] = debug_number(
				&range, DW_AT_count,
				debug_number(&range, DW_AT_upper_bound, UINT64_MAX) + 1);
}

struct debug_type debug_type(struct debuginfo *info, const struct debug_type_ref *ref)
{
	struct debug_type type = { .kind = DEBUG_VOID };
	Dwarf_Die die;

	if (!peel(info, ref, &die, &type.name))
		return type;
	if (dwarf_diename(&die))
		type.name = dwarf_diename(&die);
	type.ref = die.addr;
	type.size = debug_number(&die, DW_AT_byte_size, 0);
	type.elem = debug_type_of(&die);
	type.is_declaration = dwarf_hasattr(&die, DW_AT_declaration);
	switch (dwarf_tag(&die)) {
	case DW_TAG_base_type:
		describe_base(&die, &type);
		break;
	case DW_TAG_enumeration_type:
		describe_enum(info, &die, &type);
		break;
	case DW_TAG_unspecified_type: /* nullptr_t */
	case DW_TAG_pointer_type:
	case DW_TAG_reference_type:
	case DW_TAG_rvalue_reference_type:
		type.kind = DEBUG_POINTER;
		type.size = 8;
		break;
	case DW_TAG_array_type:
		describe_array(&die, &type);
		break;
	case DW_TAG_structure_type:
	case DW_TAG_class_type:
		type.kind = DEBUG_STRUCT;
		break;
	case DW_TAG_union_type:
		type.kind = DEBUG_UNION;
		break;
	default:
		break;
	}
	return type;
}

/* False for a virtual base, whose place is known only at run time. */
static bool place_member(struct debuginfo *info, Dwarf_Die *die, struct debug_member *member)
{
	Dwarf_Attribute attribute;
	Dwarf_Word bytes = 0;
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_attr(die, DW_AT_data_member_location, &attribute) &&
	    dwarf_formudata(&attribute, &bytes)) {
		if (dwarf_getlocation(&attribute, &ops, &count) || count != 1 ||
		    ops->atom != DW_OP_plus_uconst)
			return false;
		bytes = ops->number;
	}
	member->bit_width = debug_number(die, DW_AT_bit_size, 0);
	member->bit_offset = debug_number(die, DW_AT_data_bit_offset, 8 * bytes);
	/* The older form counts from the most significant bit of a storage unit. */
	if (dwarf_hasattr(die, DW_AT_bit_offset))
		member->bit_offset += 8 * debug_number(die, DW_AT_byte_size,
						       debug_type(info, member->type).size) -
				      debug_number(die, DW_AT_bit_offset, 0) - member->bit_width;
	return true;
}

static bool takes_own_class(struct debuginfo *info, Dwarf_Die *method, Dwarf_Die *class)
{
	Dwarf_Die parameter, reference;
	size_t count = 0;
	bool is_own = false;
	const char *unused;

	debug_each_child(&parameter, method) {
		if (dwarf_tag(&parameter) != DW_TAG_formal_parameter ||
		    debug_flag(&parameter, DW_AT_artificial))
			continue;
		count++;
		is_own = peel(info, debug_type_of(&parameter), &reference, &unused) &&
			 dwarf_tag(&reference) != DW_TAG_pointer_type &&
			 debug_type(info, debug_type_of(&reference)).ref == class->addr;
	}
	return count == 1 && is_own;
}

/* A virtual function, or a destructor or copy constructor of the programmer's own. */
static bool makes_nontrivial(struct debuginfo *info, Dwarf_Die *method, Dwarf_Die *class)
{
	const char *name = dwarf_diename(method), *class_name = dwarf_diename(class);

	if (debug_number(method, DW_AT_virtuality, DW_VIRTUALITY_none) != DW_VIRTUALITY_none)
		return true;
	if (!name || !class_name || debug_flag(method, DW_AT_artificial) ||
	    debug_flag(method, DW_AT_deleted) ||
	    debug_number(method, DW_AT_defaulted, 0) == DW_DEFAULTED_in_class)
		return false;
	return *name == '~' ||
	       (strlen(name) == strcspn(class_name, "<") && text_starts(class_name, name) &&
		takes_own_class(info, method, class));
}

struct debug_members debug_members(struct debuginfo *info, const struct debug_type_ref *ref,
				   struct arena *arena)
{
	struct debug_members members = { 0 };
	const char *unused;
	Dwarf_Die type, die;

	if (!peel(info, ref, &type, &unused))
		return members;

	uint64_t convention = debug_number(&type, DW_AT_calling_convention, 0);

	members.is_nontrivial = convention == DW_CC_pass_by_reference;
	debug_each_child(&die, &type) {
		struct debug_member member = { .name = dwarf_diename(&die),
					       .type = debug_type_of(&die) };
		int tag = dwarf_tag(&die);

		if (tag == DW_TAG_enumerator)
			member.value = debug_number(&die, DW_AT_const_value, 0);
		if (!convention && (tag == DW_TAG_subprogram || tag == DW_TAG_inheritance))
			members.is_nontrivial |= makes_nontrivial(info, &die, &type);
		if (tag == DW_TAG_enumerator ||
		    ((tag == DW_TAG_member || tag == DW_TAG_inheritance) &&
		     !dwarf_hasattr(&die, DW_AT_declaration) && place_member(info, &die, &member)))
			arena_push(arena, &members.all, member);
	}
	return members;
}

/* Stands in the index for a name that unlike types share. */
static char ambiguous;

static void index_struct(struct debuginfo *info, Dwarf_Die *die)
{
	void **slot = hash_slot_text(&info->structs, dwarf_diename(die));

	if (!*slot)
		*slot = die->addr;
	else if (*slot != &ambiguous &&
		 debug_type(info, *slot).size != debug_number(die, DW_AT_byte_size, 0))
		*slot = &ambiguous;
}

static void index_structs(struct debuginfo *info, Dwarf_Die *scope, int depth)
{
	Dwarf_Die die;

	debug_each_child(&die, scope) {
		int tag = dwarf_tag(&die);

		if (tag == DW_TAG_namespace && depth < DEBUG_MAX_NESTING)
			index_structs(info, &die, depth + 1);
		else if ((tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
			  tag == DW_TAG_union_type) &&
			 dwarf_diename(&die) && !dwarf_hasattr(&die, DW_AT_declaration))
			index_struct(info, &die);
	}
}

const struct debug_type_ref *debug_find_struct(struct debuginfo *info, const char *name)
{
	if (!info->has_read_structs)
		vec_each(unit, &info->units)
			index_structs(info, &unit->entries, 0);
	info->has_read_structs = true;

	void *found = hash_get_text(&info->structs, name);

	return found == &ambiguous ? NULL : found;
}
