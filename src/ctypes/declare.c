/* C declarations: specifiers, declarators, and the bodies of structs, unions and enums. */
#include "ctypes/layout.h"
#include "ctypes/parser.h"
#include "lang/limits.h"

struct specifiers {
	const struct type *type;
	struct ctoken name; /* of the type, for messages */
	struct cattributes attributes;
	bool is_typedef;
	bool is_anonymous; /* a struct or union body with no tag */
	bool is_unknown;   /* a header may still point to it */
};

struct declarator {
	struct ctoken name; /* CTOKEN_END where there is none */
	struct cattributes attributes;
	/* What to make of the specified type, the last step first. */
	VEC(int64_t) steps;
};

/* Any other step is the length of an array. */
enum {
	STEP_POINTER = -1,
	STEP_FUNCTION = -2,
};

static const char *const qualifiers[] = { "const",	  "volatile",	   "restrict",
					  "__restrict",	  "__restrict__",  "__const",
					  "__volatile__", "__extension__", "_Atomic",
					  "_Nullable",	  "_Nonnull",	   NULL };
static const char *const tag_words[] = { "struct", "union", "enum", NULL };

static struct specifiers read_specifiers(struct cparser *p);

static uint32_t read_alignment(struct cparser *p)
{
	uint64_t bytes = cdeclare_starts_type(p) ? cdeclare_type_name(p)->align : cexpr(p).bits;

	if (bytes > 1 << 28 || (bytes & (bytes - 1))) {
		cfail(p, &p->last, "an alignment must be a power of two, at most 2^28");
		return 0;
	}
	cexpect(p, ")");
	return bytes;
}

static bool is_attribute(const struct ctoken *token, const char *name)
{
	const char *text = token->text;
	size_t len = strlen(name);

	return text_is(text, name) || (text_starts(text, "__") && text_starts(text + 2, name) &&
				       text_is(text + 2 + len, "__"));
}

static uint32_t read_mode(struct cparser *p)
{
	static const struct {
		const char *name;
		uint32_t size;
	} modes[] = { { "QI", 1 }, { "HI", 2 },	  { "SI", 4 },
		      { "DI", 8 }, { "word", 8 }, { "pointer", 8 } };
	struct ctoken mode = ctake(p);

	cexpect(p, ")");
	for (size_t i = 0; i < ARRAY_SIZE(modes); i++)
		if (is_attribute(&mode, modes[i].name))
			return modes[i].size;
	cfail(p, &mode, "the mode %s is not supported", mode.text);
	return 0;
}

static void read_attribute(struct cparser *p, struct cattributes *attributes)
{
	struct ctoken name = ctake(p);
	bool has_arguments = caccept(p, "(");

	if (is_attribute(&name, "aligned")) {
		uint32_t bytes = has_arguments ? read_alignment(p) : 16;

		attributes->aligned = MAX(attributes->aligned, bytes);
	} else if (is_attribute(&name, "vector_size") || is_attribute(&name, "ms_struct")) {
		cfail(p, &name, "the attribute %s is not supported", name.text);
	} else if (has_arguments && is_attribute(&name, "mode")) {
		attributes->mode = read_mode(p);
	} else if (has_arguments) {
		cskip_parentheses(p);
	}
	attributes->packed |= is_attribute(&name, "packed");
}

/* Returns whether there were any. */
static bool read_attributes(struct cparser *p, struct cattributes *attributes)
{
	bool found = false;

	for (; caccept(p, "__attribute__") || caccept(p, "__attribute"); found = true) {
		cexpect(p, "(");
		cexpect(p, "(");
		do
			if (cpeek(p)->kind == CTOKEN_NAME)
				read_attribute(p, attributes);
		while (caccept(p, ","));
		cexpect(p, ")");
		cexpect(p, ")");
	}
	return found;
}

static void read_qualifiers(struct cparser *p, struct cattributes *attributes)
{
	for (;;) {
		if (ctoken_among(cpeek(p), qualifiers)) {
			ctake(p);
		} else if (caccept(p, "_Alignas") || caccept(p, "alignas")) {
			cexpect(p, "(");

			uint32_t bytes = read_alignment(p);

			attributes->aligned = MAX(attributes->aligned, bytes);
		} else if (!read_attributes(p, attributes)) {
			return;
		}
	}
}

/* Declarators */

static int64_t read_length(struct cparser *p)
{
	struct ctoken first = *cpeek(p);
	uint64_t length = ctoken_is(&first, "]") ? 0 : cexpr(p).bits;

	first.span = span_join(first.span, p->last.span);
	if (length > CLAYOUT_MAX_BYTES) {
		cfail(p, &first, "an array's length must be from 0 to %d", CLAYOUT_MAX_BYTES);
		return 0;
	}
	cexpect(p, "]");
	return (int64_t)length;
}

static void read_declarator(struct cparser *p, struct declarator *d)
{
	struct arena *scratch = &p->ct->scratch;

	if (!cdescend(p))
		return;
	read_qualifiers(p, &d->attributes);
	if (caccept(p, "*")) {
		read_declarator(p, d);
		arena_push(scratch, &d->steps, STEP_POINTER);
	} else if (caccept(p, "(")) {
		read_declarator(p, d);
		cexpect(p, ")");
	} else if (cpeek(p)->kind == CTOKEN_NAME) {
		d->name = ctake(p);
	}
	while (d->steps.n < 64 && (caccept(p, "[") || caccept(p, "("))) {
		bool is_array = ctoken_is(&p->last, "[");

		if (!is_array)
			cskip_parentheses(p);
		arena_push(scratch, &d->steps, is_array ? read_length(p) : STEP_FUNCTION);
	}
	read_attributes(p, &d->attributes);
	p->depth--;
}

static void fail_unknown(struct cparser *p, const struct ctoken *name, enum ctag tag)
{
	static const char *const kinds[] = { "type", "struct", "union", "enum" };

	if (cfail(p, name, "unknown %s %s", kinds[tag], name->text))
		diag_suggest(p->ct->diags, ctypes_nearest(p->ct, tag, name->text));
}

static const struct type *sized(struct cparser *p, const struct specifiers *spec,
				const struct type *type)
{
	const struct type *whole = p->failed ? NULL : ctype_sized(p->ct, type);

	if (whole)
		return whole;
	if (spec->is_unknown)
		fail_unknown(p, &spec->name, CTAG_TYPEDEF);
	else if (cfail(p, &spec->name, "the size of %s is not known here",
		       type_name(&p->ct->scratch, type)))
		diag_hint(p->ct->diags, "define it first, or use a pointer to it");
	return &type_int32;
}

/* Later passes walk a type by recursion, and a chain of declarations could make it any depth. */
static uintptr_t check_depth(struct cparser *p, const struct type *type)
{
	uintptr_t depth = 1;

	for (; type->elem; type = type->elem)
		depth++;
	depth += (uintptr_t)hash_get(&p->ct->depths, (const void *)&type->fields.v, sizeof(void *));
	if (depth > LIMIT_NESTING)
		cfail(p, &p->last, "this is nested deeper than the limit of %d", LIMIT_NESTING);
	return depth;
}

static const struct type *array_of(struct cparser *p, const struct type *elem, uint64_t length)
{
	if (length * elem->size > CLAYOUT_MAX_BYTES) {
		cfail(p, &p->last, "this array is larger than the limit of 2 GiB");
		return elem;
	}
	if (elem == &ctype_char && length)
		return type_string(p->ct->arena, length);
	return type_array(p->ct->arena, elem, length);
}

/* Reads a declarator, and returns the type that it declares. A function's is void. */
static const struct type *read_declared(struct cparser *p, const struct specifiers *spec,
					struct declarator *d)
{
	const struct type *type = spec->type;

	*d = (struct declarator){ .attributes = spec->attributes };
	read_declarator(p, d);
	if (d->attributes.mode && type->kind == TYPE_INT)
		type = type_int(d->attributes.mode, type->is_signed);
	for (size_t i = d->steps.n; i--;) {
		if (d->steps.v[i] == STEP_POINTER)
			type = type_pointer(p->ct->arena, type, SPACE_UNKNOWN);
		else if (d->steps.v[i] == STEP_FUNCTION)
			type = &type_void;
		else
			type = array_of(p, sized(p, spec, type), d->steps.v[i]);
	}
	check_depth(p, type);
	return type;
}

/* Structs and unions */

static void read_width(struct cparser *p, struct cmember *member)
{
	uint64_t width = cexpr(p).bits;
	uint32_t most = member->type->kind == TYPE_BOOL ? 1 : member->type->size * 8;

	if (!type_is_number(member->type))
		cfail(p, &p->last, "a bitfield must be an integer");
	else if (width > most || (!width && member->name))
		cfail(p, &p->last, "this bitfield's width must be from 1 to %u", most);
	member->is_bitfield = true;
	member->width = width;
	read_attributes(p, &member->attributes);
}

static void read_member(struct cparser *p, const struct specifiers *spec, struct crecord *record,
			struct hash *names)
{
	struct declarator d;
	const struct type *type = read_declared(p, spec, &d);
	struct cmember member = { .type = sized(p, spec, type), .attributes = d.attributes };

	if (d.name.kind == CTOKEN_NAME) {
		void **seen = hash_slot_text(names, d.name.text);

		if (*seen)
			cfail(p, &d.name, "there is already a member named %s", d.name.text);
		*seen = record;
		member.name = arena_strdup(p->ct->arena, d.name.text);
	}
	if (caccept(p, ":"))
		read_width(p, &member);
	else if (!member.name)
		cfail_expected(p, "a member's name");
	arena_push(&p->ct->scratch, &record->members, member);
}

static void read_member_line(struct cparser *p, struct crecord *record, struct hash *names)
{
	if (caccept(p, "_Static_assert") || caccept(p, "static_assert")) {
		cexpect(p, "(");
		cskip_parentheses(p);
		return;
	}

	struct specifiers spec = read_specifiers(p);

	if (spec.is_anonymous && ctoken_is(cpeek(p), ";"))
		arena_push(&p->ct->scratch, &record->members,
			   { .type = spec.type, .attributes = spec.attributes });
	else if (!ctoken_is(cpeek(p), ";") || (!spec.type->name && !spec.type->enumerators.n))
		do
			read_member(p, &spec, record, names);
		while (caccept(p, ","));
	/* gcc only warns where the last member has no semicolon. */
	if (!ctoken_is(cpeek(p), "}"))
		cexpect(p, ";");
}

static void read_record(struct cparser *p, struct crecord *record, struct type *type)
{
	struct type laid_out = { .kind = TYPE_STRUCT, .name = type->name };
	struct hash names = { 0 };

	while (cpeek(p)->kind != CTOKEN_END && !ctoken_is(cpeek(p), "}"))
		if (!caccept(p, ";"))
			read_member_line(p, record, &names);
	hash_free(&names);
	/* Looking for attributes may read on through a #pragma pack(pop). */
	record->pack = p->ct->pack;
	cexpect(p, "}");
	read_attributes(p, &record->attributes);
	if (!p->failed && !clayout(p->ct->arena, record, &laid_out))
		cfail(p, &p->last, "this is larger than the limit of 2 GiB");
	if (p->failed)
		return;
	*type = laid_out;
	vec_each(field, &type->fields) {
		const void *key = (const void *)&type->fields.v;
		uintptr_t depth =
			field->type->kind == TYPE_POINTER ? 1 : check_depth(p, field->type);
		void **slot = hash_slot(&p->ct->depths, key, sizeof(void *));

		*slot = (void *)MAX((uintptr_t)*slot, depth);
	}
}

/* Enums */

static void add_enumerator(struct cparser *p, const struct ctoken *name, struct type *type,
			   struct cvalue value)
{
	struct ctypes *ct = p->ct;
	void **slot = hash_slot_text(&ct->enumerators, name->text);
	struct cenumerator *entry = *slot;

	if (entry && entry->origin != FROM_SYSTEM) {
		cfail(p, name, "%s is already an enumerator", name->text);
		return;
	}
	*slot = entry = arena_new(&ct->scratch, struct cenumerator);
	*entry = (struct cenumerator){ type, value.bits, name->origin };
	type->is_signed |= !value.is_unsigned && (int64_t)value.bits < 0;
	arena_push(ct->arena, &type->enumerators,
		   { arena_strdup(ct->arena, name->text), value.bits });
}

static bool all_fit(const struct type *type, uint32_t size)
{
	uint64_t count = 1ULL << 8 * size;

	vec_each(item, &type->enumerators)
		if (item->value + (type->is_signed ? count / 2 : 0) >= count)
			return false;
	return true;
}

static void read_enum(struct cparser *p, struct cattributes *attributes, struct type *type)
{
	struct cvalue value = { 0 };
	struct cattributes ignored = { 0 };

	*type = (struct type){ TYPE_INT, .size = 4, .align = 4, .name = type->name };
	do {
		if (cpeek(p)->kind != CTOKEN_NAME)
			break;

		struct ctoken name = ctake(p);

		read_attributes(p, &ignored);
		if (caccept(p, "="))
			value = cexpr(p);
		add_enumerator(p, &name, type, value);
		value.bits++;
	} while (caccept(p, ","));
	cexpect(p, "}");
	read_attributes(p, attributes);
	type->size = attributes->packed ? 1 : 4;
	while (type->size < 8 && !all_fit(type, type->size))
		type->size *= 2;
	type->align = type->size;
}

/* Specifiers */

static const struct type *refer_to_tag(struct cparser *p, enum ctag tag, const struct ctoken *name)
{
	if (tag != CTAG_ENUM)
		return ctag_declare(p->ct, tag, name->text)->type;

	const struct type *type = ctypes_find(p->ct, tag, name->text);

	if (!type && name->origin == FROM_SCRIPT)
		fail_unknown(p, name, tag);
	return type ? type : &type_uint32;
}

static struct ctag_entry *define_tag(struct cparser *p, enum ctag tag, const struct ctoken *name)
{
	struct ctag_entry *entry = ctag_declare(p->ct, tag, name->text);

	if (entry->is_defined && entry->origin != FROM_SYSTEM) {
		cfail(p, name, "%s is already defined", entry->type->name);
		return NULL;
	}
	/* What embeds the system's version keeps it. */
	if (entry->is_defined)
		entry->type = arena_copy(p->ct->arena, entry->type, sizeof(*entry->type));
	*entry->type = (struct type){ TYPE_STRUCT, .name = entry->type->name, .is_opaque = true };
	entry->is_defined = true;
	entry->origin = name->origin;
	return entry;
}

static const struct type *read_tagged(struct cparser *p, struct specifiers *spec)
{
	struct ctoken word = ctake(p);
	enum ctag tag = ctoken_is(&word, "enum") ? CTAG_ENUM : CTAG_STRUCT;
	struct crecord record = { .is_union = ctoken_is(&word, "union") };

	if (record.is_union)
		tag = CTAG_UNION;
	read_attributes(p, &record.attributes);

	bool has_name = cpeek(p)->kind == CTOKEN_NAME;

	spec->name = has_name ? ctake(p) : word;
	if (!caccept(p, "{")) {
		if (has_name)
			return refer_to_tag(p, tag, &spec->name);
		cfail_expected(p, "a name or '{'");
		return &type_int32;
	}

	struct ctag_entry *entry = has_name ? define_tag(p, tag, &spec->name) : NULL;
	struct type *type = entry ? entry->type : type_new(p->ct->arena, TYPE_STRUCT, 0);

	spec->is_anonymous = !has_name && tag != CTAG_ENUM;
	if (tag == CTAG_ENUM)
		read_enum(p, &record.attributes, type);
	else
		read_record(p, &record, type);
	return type;
}

static const struct type *read_basic(struct cparser *p, struct specifiers *spec)
{
	const char *words = ctake(p).text;

	for (int i = 0; i < 4; i++) {
		read_qualifiers(p, &spec->attributes);
		if (!cbasic_is_word(cpeek(p)->text))
			break;
		words = arena_format(&p->ct->scratch, "%s %s", words, ctake(p).text);
	}

	const struct type *type = cbasic_find(words);

	spec->name.span = span_join(spec->name.span, p->last.span);
	if (!type)
		cfail(p, &spec->name, "%s is not a type", words);
	return type ? type : &type_int32;
}

static const struct type *read_type(struct cparser *p, struct specifiers *spec)
{
	spec->name = *cpeek(p);
	if (ctoken_among(&spec->name, tag_words))
		return read_tagged(p, spec);
	if (cbasic_is_word(spec->name.text))
		return read_basic(p, spec);
	if (spec->name.kind != CTOKEN_NAME) {
		cfail_expected(p, "a type");
		return &type_int32;
	}
	ctake(p);

	const struct type *type = ctypedef_find(p->ct, &spec->name);

	spec->is_unknown = !type;
	if (!type && spec->name.origin == FROM_SCRIPT)
		fail_unknown(p, &spec->name, CTAG_TYPEDEF);
	return type ? type : &type_void;
}

static struct specifiers read_specifiers(struct cparser *p)
{
	struct specifiers spec = { .type = &type_int32 };

	if (!cdescend(p))
		return spec;
	spec.is_typedef = caccept(p, "typedef");
	read_qualifiers(p, &spec.attributes);
	spec.type = read_type(p, &spec);
	read_qualifiers(p, &spec.attributes);
	p->depth--;
	return spec;
}

bool cdeclare_starts_type(struct cparser *p)
{
	const struct ctoken *next = cpeek(p);

	if (next->kind != CTOKEN_NAME || hash_get_text(&p->ct->enumerators, next->text) ||
	    cconstant(&p->ct->scratch, next->text) || ctoken_is(next, "sizeof"))
		return false;
	return ctoken_among(next, tag_words) || ctoken_among(next, qualifiers) ||
	       cbasic_is_word(next->text) || ctypedef_find(p->ct, next);
}

const struct type *cdeclare_type_name(struct cparser *p)
{
	struct specifiers spec = read_specifiers(p);
	struct declarator d;

	return sized(p, &spec, read_declared(p, &spec, &d));
}

/* File scope */

static void read_typedef(struct cparser *p, const struct specifiers *spec)
{
	struct declarator d;
	const struct type *type = read_declared(p, spec, &d);

	if (d.name.kind != CTOKEN_NAME)
		cfail_expected(p, "a name for the type");
	if (spec->is_unknown && !d.steps.n)
		fail_unknown(p, &spec->name, CTAG_TYPEDEF);
	if (d.attributes.aligned) {
		struct type *copy = arena_copy(p->ct->arena, sized(p, spec, type), sizeof(*type));

		copy->align = d.attributes.aligned;
		type = copy;
	}
	if (p->failed)
		return;
	/* Structs are told apart by name, so one with no tag goes by its typedef. */
	if (spec->is_anonymous && type == spec->type && !type->name)
		((struct type *)type)->name = arena_strdup(p->ct->arena, d.name.text);
	*hash_slot_text(&p->ct->typedefs, d.name.text) = (void *)type;
}

void cdeclare(struct cparser *p)
{
	if (caccept(p, ";") || caccept(p, "__extension__"))
		return;

	bool in_script = cpeek(p)->origin == FROM_SCRIPT;

	/* A header's variables and functions are of no use to a script. */
	if (!ctoken_is(cpeek(p), "typedef") && !ctoken_among(cpeek(p), tag_words)) {
		p->last = *cpeek(p);
		cskip_declaration(p);
		return;
	}

	struct specifiers spec = read_specifiers(p);

	if (spec.is_typedef) {
		do
			read_typedef(p, &spec);
		while (caccept(p, ","));
	}
	if (caccept(p, ";"))
		return;
	if (spec.is_typedef || (in_script && p->last.kind == CTOKEN_NAME))
		cfail_expected(p, spec.is_typedef ? "';'" : "'{' or ';'");
	if (p->failed || !in_script)
		cskip_declaration(p);
}
