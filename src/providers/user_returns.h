/* How a function's returns are caught. docs/probe-sites.md gives the rules. */
#pragma once

#include "providers/user_files.h"

struct user_return {

	struct x86_site site;
	uint16_t flags;	 /* with ETR_SITE_RETURNED, the kernel's return probe is armed at @site */
	uint64_t within; /* where the code around @site starts */
};

struct user_returns {
	VEC(struct user_return) all;  /* on the heap */
	uint16_t flags;		      /* of enum etr_site_flag, for the entry too */
	const uint64_t *tail_callees; /* for plan_site */
};

/* What a return probe is for. */
enum user_return_use {
	RETURN_CLOSES_CALL, /* trace() */
	RETURN_CLOSES_ROOT, /* the same, for a function of --under: its tail calls are inside it */
	RETURN_RUNS_BLOCK,
	RETURN_GIVES_RESULT, /* the block reads retval */
};

struct user_function {
	struct user_file *file;
	const char *symbol;
	uint64_t address;
	uint64_t entry;	     /* where its entry probe goes */
	bool is_one_of_many; /* a wildcard matched so many that their callees cannot be probed too
			      */
};

/* V8 may copy its built-in code elsewhere, and a breakpoint in the copy would kill the process. */
bool user_is_generated(const struct user_function *function);

/* Replaces the contents of @out. Returns NULL, or why the returns cannot be caught. */
const char *user_returns_choose(struct probe_env *env, const struct user_function *function,
				enum user_return_use use, struct user_returns *out);
