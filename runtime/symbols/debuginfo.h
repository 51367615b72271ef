/*
 * What DWARF says of functions, their arguments, types and source lines. Strings and types live as
 * long as the ELF file does, and vectors in the arena that is passed.
 */
#pragma once

#include "symbols/elf_file.h"

struct debuginfo;
struct debug_type_ref; /* NULL is void */

/* From the file itself or its debug file; NULL where neither has DWARF. @file owns it. */
struct debuginfo *elf_file_debuginfo(struct elf_file *file);

/* Types, seen through typedefs and qualifiers */

enum debug_kind {
	DEBUG_VOID, /* functions too, and all that is not understood */
	DEBUG_BOOL,
	DEBUG_INT,
	DEBUG_ENUM,
	DEBUG_FLOAT,
	DEBUG_VECTOR,
	DEBUG_POINTER, /* references too */
	DEBUG_ARRAY,
	DEBUG_STRUCT, /* classes too */
	DEBUG_UNION,
};

enum {
	DEBUG_DIMENSIONS = 8
};

struct debug_type {
	const struct debug_type_ref *ref; /* the same for all names of the type in one unit */
	enum debug_kind kind;
	const char *name; /* its tag, else its typedef, or NULL */
	uint64_t size;
	bool is_signed, is_char;
	bool is_declaration;
	const struct debug_type_ref *elem;
	uint64_t counts[DEBUG_DIMENSIONS]; /* of an array, outermost first */
	size_t dimensions;
};

struct debug_member {
	const char *name; /* NULL for a base class, and for an anonymous struct or union */
	const struct debug_type_ref *type;
	uint64_t bit_offset, bit_width; /* the width is 0 but in a bitfield */
	uint64_t value;			/* of an enumerator */
};

struct debug_members {
	VEC(struct debug_member) all;
	bool is_nontrivial; /* C++ passes it by its address */
};

struct debug_type debug_type(struct debuginfo *info, const struct debug_type_ref *ref);
/* Of a struct, a union or an enum. */
struct debug_members debug_members(struct debuginfo *info, const struct debug_type_ref *ref,
				   struct arena *arena);
/* The struct or union of this name that some unit defines, or NULL. The first call reads them all.
 */
const struct debug_type_ref *debug_find_struct(struct debuginfo *info, const char *name);

/* Functions */

/* A value is a register plus an offset, or the memory there. */
struct debug_location {
	enum {
		DEBUG_NOWHERE, /* it was optimised away */
		DEBUG_COMPLEX, /* in pieces, or computed */
		DEBUG_CONSTANT,
		DEBUG_REGISTER,
		DEBUG_MEMORY,
	} kind;
	int dwarf_register;
	int64_t offset;
	bool is_listed; /* given for this address, and not for the function as a whole */
};

struct debug_parameter {
	const char *name; /* or NULL */
	const struct debug_type_ref *type;
	struct debug_location location;
};

struct debug_function {
	VEC(struct debug_parameter) parameters;
	const struct debug_type_ref *result;
	bool is_c;	  /* or C++ */
	bool is_external; /* other units may call it, so it keeps the calling convention */
	bool is_nocall;	  /* the compiler says that it does not */
};

/* The function that starts at @address. */
bool debug_function_at(struct debuginfo *info, uint64_t address, struct arena *arena,
		       struct debug_function *out);
/* The innermost function, inlined or not, whose code holds @address. */
bool debug_function_around(struct debuginfo *info, uint64_t address, struct arena *arena,
			   struct debug_function *out);

/* Lines */

struct debug_line {
	const char *file; /* a path, or the last parts of one */
	uint64_t line;
	uint64_t column; /* or 0 for any */
};

struct debug_places {
	VEC(uint64_t) addresses; /* where the line begins, in each copy of its function */
	bool has_file;
	uint64_t next_line; /* the nearest later one that has code, or 0 */
};

struct debug_places debug_find_line(struct debuginfo *info, struct debug_line wanted,
				    struct arena *arena);
