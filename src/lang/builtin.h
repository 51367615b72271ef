/* A builtin is one row beside its hooks. Expansion stores the row on the call's node. */
#pragma once

#include "base/text.h"
#include "lang/ast.h"

struct checker;
struct codegen;
struct probe_needs;
struct LLVMOpaqueValue;

enum param {
	P_END,
	P_INT,	   /* an integer or a bool */
	P_ADDRESS, /* the same, or a pointer */
	P_CONST_INT,
	P_STRING,
	P_CONST_STRING,
	P_VALUE,    /* anything that has a value */
	P_MAP,	    /* a whole map */
	P_TYPE,	    /* a type, or an expression that is not evaluated */
	P_RAW,	    /* left to the check hook */
	P_OPTIONAL, /* the parameters after this may be left out */
	P_MORE,	    /* the parameter before this may repeat */
};

enum builtin_flag {
	BUILTIN_BARE = 1,	/* may be written without parentheses */
	BUILTIN_NUMBERED = 2,	/* digits follow the name, as in arg0 */
	BUILTIN_UNSAFE = 4,	/* needs --unsafe */
	BUILTIN_AGGREGATES = 8, /* its check hook fills in checker.aggregate */
	BUILTIN_LABELS = 16,	/* each argument is labelled with its source text */
	BUILTIN_RESULT = 32,	/* retval */
	BUILTIN_ARGUMENT = 64,	/* reads the probe's arguments, which are gone at the return */
	BUILTIN_LEAVES = 128,	/* ends the probe */
	BUILTIN_PRINTS_MAPS = 256,
	BUILTIN_RESETS_MAP = 512, /* @data is its enum map_reset */
	BUILTIN_SETS_VARIABLE = 1024,
	BUILTIN_ARGUMENTS_TEXT = 2048, /* argstr */
	BUILTIN_EVALUATES =
		1 << 16, /* expansion puts the expression that it is given in its place */
};

struct builtin {
	const char *name;
	enum param params[7];
	unsigned int flags;
	uint64_t data; /* for hooks that several rows share */

	/* Macros in the script language, in place of hooks or for the calls that fit them. */
	const char *macros;

	const struct type *result; /* where there is no check hook; NULL is void */
	/* Only what @params cannot say. It may make the call a constant. */
	const struct type *(*check)(struct checker *ck, struct node *call);
	/* Types `call.NAME` without the whole value. NULL from it: take the usual way. */
	const struct type *(*member)(struct checker *ck, struct node *field);
	/* Not called for a constant. */
	struct LLVMOpaqueValue *(*emit)(struct codegen *cg, struct node *call);
	/* The return half of a call that opens a slice. */
	void (*emit_return)(struct codegen *cg, struct node *call);
	/* What it asks of the probe's sites, before types are known. */
	void (*needs)(const struct node *call, struct probe_needs *needs);
};

/* The table, as the driver hands it to the passes. */
struct builtin_table {
	const struct builtin *(*find)(const char *name);
	void (*offer)(struct nearest *search);
};

static inline bool node_calls(const struct node *node, unsigned int flags)
{
	return node && node->builtin && (node->builtin->flags & flags);
}

static inline bool node_leaves_probe(const struct node *node)
{
	return node->kind == NODE_RETURN || node_calls(node, BUILTIN_LEAVES);
}
