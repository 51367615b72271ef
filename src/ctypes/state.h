/*
 * What the parts of the C reader share. Text flows from directive.c (files and conditionals)
 * through macro.c to parser.c, on which expr.c and declare.c stand. Names are kept in ctypes.c.
 */
#pragma once

#include "base/hash.h"
#include "ctypes/basic.h"
#include "ctypes/ctypes.h"
#include "ctypes/token.h"

struct cmacro {
	VEC(const char *) params;
	ctokens body;
	bool is_function, is_variadic;
	bool is_active; /* being expanded */
};

struct cconditional {
	struct span span;
	bool was_taken, had_else;
};

/* A struct, union or enum tag. Until it is defined, @type stands for the kernel's, if any. */
struct ctag_entry {
	struct type *type;
	enum ctag tag;
	enum corigin origin;
	bool is_defined, asked_kernel;
};

struct cenumerator {
	const struct type *type;
	uint64_t value;
	enum corigin origin;
};

struct ctypes {
	struct diags *diags;
	struct arena *arena;  /* for types and results */
	struct arena scratch; /* for tokens, macros and entries */
	struct ctypes_options options;

	VEC(struct cscanner) files; /* the innermost last */
	VEC(struct cconditional) conditionals;
	struct hash read_once;
	uint32_t pack; /* #pragma pack, or 0 */
	VEC(uint32_t) packs;
	bool has_predefined, has_kernel_header;
	size_t includes;

	struct hash macros;
	ctokens pending; /* read before the files are, the next one last */
	size_t expanded; /* tokens so far, against the limit */
	int depth;	 /* of macro calls in arguments */
	bool gave_up;	 /* a limit was passed: no more is expanded or included */

	struct hash tags; /* by `struct name` */
	struct hash typedefs, enumerators;
	struct hash depths; /* how deep a struct embeds others, by the address of its fields */
};

/* An error at @token, unless that is in a system header, where the declaration is just left out. */
PRINTF_LIKE(3, 4) void creport(struct ctypes *ct, const struct ctoken *token, const char *fmt, ...);

/* directive.c */

void cfile_push(struct ctypes *ct, const struct source *source, size_t offset, enum corigin origin);
/* The next token that is in no directive and no skipped branch. The outermost file stays open. */
struct ctoken cfile_next(struct ctypes *ct);
/* Closes every file. The script's conditionals stay open if its text goes on to close them. */
void cfile_finish(struct ctypes *ct);

/* include.c */

/* Opens the header, or finds that nothing need be read, or reports at @blame. */
void cinclude(struct ctypes *ct, const char *name, bool is_quoted, const struct ctoken *blame);
void cinclude_once(struct ctypes *ct, const struct source *source);

/* macro.c */

/* @line is what follows `#define`, and is not empty. */
void cmacro_define(struct ctypes *ct, const ctokens *line);
/* The next token, with macros expanded. */
struct ctoken cmacro_next(struct ctypes *ct);
ctokens cmacro_expand(struct ctypes *ct, const ctokens *tokens);
void cmacro_drop_pending(struct ctypes *ct);

/* constants.c */

/* The text of a constant from the kernel's headers, in @arena; or NULL. */
const char *cconstant(struct arena *arena, const char *name);
/* Directives that are read before any other text. */
extern const char cpredefined[];

/* ctypes.c */

/* The entry for a tag, made as an opaque struct if it is new. */
NEVER_NULL struct ctag_entry *ctag_declare(struct ctypes *ct, enum ctag tag, const char *name);
/* @type, or the kernel's where the script only declared it. NULL if it has no size. */
const struct type *ctype_sized(struct ctypes *ct, const struct type *type);
/* As ctypes_find() for a typedef, but a system header is not given the kernel's. */
const struct type *ctypedef_find(struct ctypes *ct, const struct ctoken *name);
