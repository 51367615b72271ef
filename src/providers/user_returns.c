/*
 * Choosing between the kernel's return probe, which is fast but replaces the return address, and
 * probes on a function's exits, which harm nothing but cannot see the result of a tail call.
 */
#include "providers/user_returns.h"

#include "base/text.h"
#include "providers/user_libc.h"
#include "x86/seccomp.h"

/* The most code that is read to show a program plain. Beyond it, starting up would be slow. */
enum {
	PLAIN_CODE_LIMIT = 1 << 20
};

/* The most functions that one call is followed through. */
enum {
	RELAY_LIMIT = 8
};

static enum verdict verdict_of(bool holds)
{
	return holds ? VERDICT_YES : VERDICT_NO;
}

static bool is_jit(struct user_file *file)
{
	if (file->is_jit == VERDICT_OPEN) {
		bool found = elf_file_find_import(file->elf, jit_has_symbol);

		vec_each(function, &elf_file_functions(file->elf)->all)
			found = found || jit_has_symbol(function->name);
		file->is_jit = verdict_of(found);
	}
	return file->is_jit == VERDICT_YES;
}

static bool kernel_minds_seccomp(void)
{
	static enum verdict minds; /* a fact about the kernel, so it outlives a compilation */

	if (minds == VERDICT_OPEN)
		minds = verdict_of(x86_seccomp_breaks_return_probes());
	return minds == VERDICT_YES;
}

/* Any process could be under seccomp, or put itself there, so an affected kernel rules out all. */
static bool may_use_kernel(const struct probe_env *env, struct user_file *file)
{
	return env->options->returns == RETURNS_AUTO && !file->code.image.is_go && !is_jit(file) &&
	       !kernel_minds_seccomp();
}

static bool imports_are_plain(const struct user_targets *files)
{
	uint64_t size = 0;

	vec_each(target, &files->all) {
		const struct elf_facts *facts = elf_file_facts(target->file->elf);

		if (libc_is_file(facts))
			continue;
		vec_each(code, &facts->code)
			size += code->to - code->from;
		if (facts->is_go || size > PLAIN_CODE_LIMIT ||
		    elf_file_find_import(target->file->elf, libc_is_hazardous))
			return false;
	}
	return !files->absent;
}

static bool code_is_plain(const struct user_targets *files)
{
	vec_each(target, &files->all) {
		const struct elf_facts *facts = elf_file_facts(target->file->elf);

		if (libc_is_file(facts))
			continue;
		vec_each(code, &facts->code)
			if (x86_range_has_hazard(&target->file->code,
						 (struct x86_range){ code->from, code->to },
						 facts->is_library ? 0 : facts->entry))
				return false;
	}
	return true;
}

static bool check_plain(struct probe_env *env, struct user_file *program)
{
	const char *preload = getenv("LD_PRELOAD");

	if (program->plan->is_library || elf_file_find_import(program->elf, libc_is_hazardous) ||
	    (env->options->command && preload && *preload))
		return false;

	struct user_targets files = user_files_needed(env, program);

	if (!imports_are_plain(&files) || !code_is_plain(&files))
		return false;
	if (!env->options->pid)
		return true;
	files = user_files_find(env, env->options->pid, "*");
	return imports_are_plain(&files) && code_is_plain(&files);
}

/* Nothing in a plain program or its libraries unwinds, switches stacks or loads more code. */
static bool is_plain(struct probe_env *env, struct user_file *program)
{
	if (program->is_plain == VERDICT_OPEN)
		program->is_plain = verdict_of(check_plain(env, program));
	return program->is_plain == VERDICT_YES;
}

static bool kernel_is_safe(struct probe_env *env, const struct user_function *function)
{
	struct user_file *file = function->file;

	if (!may_use_kernel(env, file) || x86_body(&file->code, function->address)->restarts)
		return false;
	return file->is_plain == VERDICT_YES ||
	       x86_reach_is_harmless(&file->code, function->address) || is_plain(env, file);
}

/* A library's probes reach only the target and its children, which are then plain as well. */
static bool only_plain_callers(struct probe_env *env)
{
	struct user_file *program = user_files_program(env);

	if (!program || !is_plain(env, program))
		return false;

	struct user_targets files = user_files_needed(env, program);

	vec_each(target, &files.all)
		if (!libc_is_file(elf_file_facts(target->file->elf)) &&
		    elf_file_find_import(target->file->elf, libc_runs_programs))
			return false;
	return true;
}

/*
 * At a tail jump the return address is on top of the stack again, so the kernel's probe can be
 * armed there, and then only the callee must be harmless. But it is armed whether or not the jump
 * is taken.
 */
static bool can_await(struct probe_env *env, const struct user_function *function,
		      const struct x86_exit *exit)
{
	struct user_file *file = function->file;

	if (exit->site.guard != ETR_GUARD_NONE || !may_use_kernel(env, file))
		return false;
	if (!exit->is_opaque && (!exit->callee || x86_reach_is_harmless(&file->code, exit->callee)))
		return true;
	if (!file->plan->is_library)
		return is_plain(env, file);
	return !(exit->callee && x86_body(&file->code, exit->callee)->hazard) &&
	       only_plain_callers(env);
}

/* The functions that a tail call leads through, each of which may be the one that returns. */
struct relay {
	uint64_t callees[RELAY_LIMIT];
	size_t count;
};

static bool relay_has(const struct relay *relay, uint64_t callee)
{
	for (size_t i = 0; i < relay->count; i++)
		if (relay->callees[i] == callee)
			return true;
	return false;
}

static bool relay_add(struct relay *relay, const struct user_function *function, uint64_t callee)
{
	if (relay_has(relay, callee))
		return true;
	/* Back in the function itself, two calls would share one note. */
	if (!callee || callee == function->address || relay->count == RELAY_LIMIT)
		return false;
	relay->callees[relay->count++] = callee;
	return true;
}

/* Adds @callee and all that it jumps to. Returns whether each of their returns can be caught. */
static bool relay_follow(struct probe_env *env, const struct user_function *function,
			 struct relay *relay, uint64_t callee)
{
	struct x86_code *code = &function->file->code;
	struct relay grown = *relay;

	/* A goroutine's stack may move between the jump and the return. */
	if (function->is_one_of_many || code->image.is_go || !relay_add(&grown, function, callee))
		return false;
	for (size_t i = relay->count; i < grown.count; i++) {
		const struct x86_body *body = x86_body(code, grown.callees[i]);

		if (body->why_no_exits)
			return false;
		vec_each(exit, &body->exits)
			if (exit->kind == X86_EXIT_TAIL && !can_await(env, function, exit) &&
			    !relay_add(&grown, function, exit->callee))
				return false;
	}
	*relay = grown;
	return true;
}

static void relay_finish(struct probe_env *env, const struct user_function *function,
			 const struct relay *relay, struct user_returns *out)
{
	for (size_t i = 0; i < relay->count; i++) {
		vec_each(exit, &x86_body(&function->file->code, relay->callees[i])->exits) {
			if (exit->kind == X86_EXIT_RETURN)
				vec_push(&out->all,
					 { exit->site, ETR_SITE_TAKES_OVER, relay->callees[i] });
			else if (exit->kind == X86_EXIT_TAIL && can_await(env, function, exit))
				vec_push(&out->all,
					 { exit->site, ETR_SITE_TAKES_OVER | ETR_SITE_RETURNED,
					   relay->callees[i] });
		}
	}
}

/* Returns whether the block runs only at true returns. */
static bool use_exits_for_block(struct probe_env *env, const struct user_function *function,
				struct user_returns *out)
{
	struct relay relay = { 0 };
	bool is_exact = true;

	vec_each(exit, &x86_body(&function->file->code, function->address)->exits) {
		uint16_t flags = ETR_SITE_TAIL;

		if (exit->kind == X86_EXIT_RESTART)
			continue;
		if (exit->kind == X86_EXIT_RETURN)
			flags = 0;
		else if (can_await(env, function, exit))
			flags = ETR_SITE_RETURNED;
		else if (relay_follow(env, function, &relay, exit->callee))
			flags = ETR_SITE_HANDS_OVER;
		is_exact = is_exact && flags != ETR_SITE_TAIL;
		vec_push(&out->all, { exit->site, flags, function->address });
	}
	relay_finish(env, function, &relay, out);
	return is_exact;
}

/* The entry fires again after a restart, so the call ends there too. */
static const char *use_exits_for_trace(const struct user_function *function,
				       struct user_returns *out)
{
	const struct x86_body *body = x86_body(&function->file->code, function->address);

	vec_each(exit, &body->exits)
		vec_push(&out->all, { exit->site, exit->kind == X86_EXIT_RETURN ? 0 : ETR_SITE_TAIL,
				      function->address });
	return body->why_no_exits;
}

/* The function itself is number 0. */
static uint64_t relay_member(const struct relay *relay, const struct user_function *function,
			     size_t number)
{
	return number ? relay->callees[number - 1] : function->address;
}

/* Those that it reaches by direct jumps and whose exits are known, the nearest first. */
static struct relay nearest_tail_callees(const struct user_function *function)
{
	struct x86_code *code = &function->file->code;
	struct relay relay = { 0 };

	for (size_t i = 0; i <= relay.count && !function->is_one_of_many; i++)
		vec_each(exit, &x86_body(code, relay_member(&relay, function, i))->exits)
			if (exit->kind == X86_EXIT_TAIL && exit->callee &&
			    !x86_body(code, exit->callee)->why_no_exits)
				relay_add(&relay, function, exit->callee);
	return relay;
}

/* Unlike a block, a slice may end at a jump, so the tail calls are followed as far as they can be.
 */
static const char *use_exits_for_root(struct probe_env *env, const struct user_function *function,
				      struct user_returns *out)
{
	struct x86_code *code = &function->file->code;
	struct relay relay = nearest_tail_callees(function);
	uint64_t *numbers = arena_array(env->arena, uint64_t, relay.count + 1);

	for (size_t i = 0; i <= relay.count; i++) {
		uint64_t member = relay_member(&relay, function, i);

		vec_each(exit, &x86_body(code, member)->exits) {
			bool is_tail = exit->kind == X86_EXIT_TAIL;
			bool is_followed = is_tail && relay_has(&relay, exit->callee);
			uint16_t flags = i ? ETR_SITE_TAKES_OVER : 0;

			if (i && (is_followed || exit->kind == X86_EXIT_RESTART))
				continue;
			if (is_followed)
				flags = ETR_SITE_HANDS_OVER;
			else if (is_tail && can_await(env, function, exit))
				flags |= ETR_SITE_RETURNED;
			else if (exit->kind != X86_EXIT_RETURN)
				flags |= ETR_SITE_TAIL;
			vec_push(&out->all, { exit->site, flags, member });
		}
		if (i)
			numbers[i - 1] = user_file_number(function->file, member);
	}
	out->tail_callees = numbers;
	return x86_body(code, function->address)->why_no_exits;
}

static const char *use_kernel(const struct user_function *function, struct user_returns *out)
{
	out->all.n = 0;
	vec_push(&out->all,
		 { { .address = function->entry }, ETR_SITE_RETURNED, function->address });
	return NULL;
}

/* A function that checks its stack through r14 has the goroutine there, and so do compiled leaves.
 */
static const char *check_go(const struct user_function *function, struct user_returns *out)
{
	struct user_file *file = function->file;
	const struct x86_body *body = x86_body(&file->code, function->address);
	const struct elf_symbol *text = elf_file_symbol(file->elf, "runtime.text");
	const struct elf_symbol *end = elf_file_symbol(file->elf, "runtime.etext");
	const struct elf_symbol *start = elf_file_symbol(file->elf, "runtime.main");
	const char *name = function->symbol;

	/* C code, through cgo, runs on the thread's own stack. */
	if (!body->go_check && (!text || !end || function->address < text->address ||
				function->address >= end->address))
		return NULL;
	if (!start || !x86_body(&file->code, start->address)->go_uses_r14)
		return "Go before 1.17 keeps the goroutine in no register";
	if (!body->go_uses_r14 &&
	    (body->go_check || !strchr(name, '.') || text_ends(name, ".abi0") ||
	     text_starts(name, "runtime.") || text_starts(name, "runtime/")))
		return "it is a part of Go that may run without a goroutine";
	out->flags = ETR_SITE_GO;
	return NULL;
}

bool user_is_generated(const struct user_function *function)
{
	const char *name = function->symbol;

	return (text_starts(name, "Builtins_") || text_starts(name, "v8_Default_embedded_blob") ||
		text_starts(name, "v8_code_start")) &&
	       is_jit(function->file);
}

/* Code that is jumped to, with no return address on top of the stack. */
static const char *check_is_called(const struct user_function *function)
{
	struct user_file *file = function->file;
	const struct elf_facts *facts = elf_file_facts(file->elf);
	const struct x86_image *image = &file->code.image;
	struct x86_frame frame;

	if (function->address == facts->entry &&
	    (!facts->is_library || text_is(function->symbol, "_start")))
		return "it is the program's entry point, which has no caller";
	if (image->frame(image->owner, function->address, &frame) &&
	    (frame.base != X86_SP || frame.offset != 0))
		return "it is entered without a call";

	return NULL;
}

static const char *choose_for_block(struct probe_env *env, const struct user_function *function,
				    enum user_return_use use, struct user_returns *out)
{
	struct x86_code *code = &function->file->code;
	const char *why = x86_body(code, function->address)->why_no_exits;
	bool is_exact = !why && use_exits_for_block(env, function, out);

	/* The kernel awaits 64 returns at most. A trace makes up for the rest, but a block cannot.
	 */
	if (kernel_is_safe(env, function) &&
	    !(is_exact && out->all.n && x86_may_recurse(code, function->address)))
		return use_kernel(function, out);
	if (why)
		return why;
	if (!out->all.n)
		return "it never returns";
	if (!is_exact && use == RETURN_GIVES_RESULT)
		return "it ends in a tail call, whose result only the kernel's return probe sees, "
		       "and "
		       "that is not known to be safe here (--returns kernel forces it)";
	return NULL;
}

const char *user_returns_choose(struct probe_env *env, const struct user_function *function,
				enum user_return_use use, struct user_returns *out)
{
	struct user_file *file = function->file;
	const char *why = check_is_called(function);

	out->all.n = 0;
	out->flags = 0;
	out->tail_callees = NULL;
	if (!why && file->code.image.is_go && use <= RETURN_CLOSES_ROOT)
		why = check_go(function, out);
	if (why)
		return why;
	if (env->options->returns == RETURNS_KERNEL)
		return file->code.image.is_go ? "the kernel's return probe crashes Go programs"
					      : use_kernel(function, out);
	if (use > RETURN_CLOSES_ROOT)
		return choose_for_block(env, function, use, out);
	if (kernel_is_safe(env, function))
		return use_kernel(function, out);
	if (use == RETURN_CLOSES_ROOT && !file->code.image.is_go)
		return use_exits_for_root(env, function, out);
	return use_exits_for_trace(function, out);
}
