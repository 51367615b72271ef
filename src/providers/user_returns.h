/* How a function's returns are caught. docs/probe-sites.md gives the rules. */
#pragma once

#include "providers/user_files.h"

struct user_return {
	struct x86_site site;
	bool by_kernel; /* the kernel's return probe, armed at @site */
	bool is_tail;	/* the probe fires at a jump, before there is a result */
};

struct user_returns {
	VEC(struct user_return) all; /* on the heap */
	uint16_t flags;		     /* of enum etr_site_flag, for the entry too */
};

/* What a return probe is for. */
enum user_return_use {
	RETURN_CLOSES_CALL, /* trace() */
	RETURN_RUNS_BLOCK,
	RETURN_GIVES_RESULT, /* the block reads retval */
};

struct user_function {
	struct user_file *file;
	const char *symbol;
	uint64_t address;
	uint64_t entry; /* where its entry probe goes */
};

/* V8 may copy its built-in code elsewhere, and a breakpoint in the copy would kill the process. */
bool user_is_generated(const struct user_function *function);

/* Replaces the contents of @out. Returns NULL, or why the returns cannot be caught. */
const char *user_returns_choose(struct probe_env *env, const struct user_function *function,
				enum user_return_use use, struct user_returns *out);
