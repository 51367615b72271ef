/*
 * Programs. Each block becomes a routine, and a program calls the routines of its event in order,
 * each after the filters that apply to it and with a frame.
 */
#include "codegen/module.h"

enum {
	STACK_FRAME_BYTES = 192, /* the rest of the 512 is for spills and the support code */
};

struct routine {
	value_t function;
	uint32_t frame_size;
	bool needs_pool;
};

struct routines {
	/* A predicate of its own, so that an event that fails it claims no frame. */
	struct routine predicate;
	struct routine body, at_return;
};

static void begin_routine(struct codegen *cg, struct cg_function *fn, const char *name)
{
	LLVMTypeRef params[] = { cg->ptr, cg->i64, cg->ptr };

	*fn = (struct cg_function){
		.function = LLVMAddFunction(cg->module, name,
					    LLVMFunctionType(cg->i64, params, 3, false)),
	};
	LLVMSetLinkage(fn->function, LLVMInternalLinkage);
	cg->fn = fn;
	fn->ctx = LLVMGetParam(fn->function, 0);
	fn->site = LLVMGetParam(fn->function, 1);
	fn->frame = LLVMGetParam(fn->function, 2);
	fn->entry = cg_block(cg);
	fn->leave = cg_block(cg);
	cg_enter(cg, fn->entry);
	cg->frame_top = cg->frame_size = ETR_FRAME_HEADER;
	cg->needs_pool = cg->spills;
}

static struct routine end_routine(struct codegen *cg, bool has_result)
{
	cg_jump(cg, cg->fn->leave);
	cg_enter(cg, cg->fn->leave);
	LLVMBuildRet(cg->builder,
		     has_result ? cg_load(cg, cg_offset(cg, cg->fn->frame, cg->flags_offset + 8))
				: cg_int(cg, 0));
	return (struct routine){
		.function = cg->fn->function,
		.frame_size = cg->frame_size,
		.needs_pool = cg->frame_size > ETR_FRAME_HEADER &&
			      (cg->needs_pool || cg->frame_size > STACK_FRAME_BYTES),
	};
}

static bool is_block(const struct node *node)
{
	return node->kind == NODE_BLOCK;
}

static void place_variables(struct codegen *cg, bool has_loops)
{
	vec_each(each, &cg->handler->vars) {
		struct var *var = *each;

		if (var->type->kind <= TYPE_VOID)
			var->type = &type_int8;
		var->alloca = NULL;
		var->offset = cg->frame_top;
		if (type_is_scalar(var->type) && !has_loops && !cg->spills)
			var->alloca = cg_alloca(cg, 8);
		else
			cg_temp(cg, type_slot(var->type));
		if (var->is_hoisted)
			cg_zero(cg, cg_var_slot(cg, var), type_slot(var->type));
	}
}

static struct routine emit_predicate(struct codegen *cg)
{
	struct cg_function fn;

	begin_routine(cg, &fn, "predicate");
	LLVMBuildRet(cg->builder, cg_widen(cg, cg_condition(cg, cg->handler->predicate)));
	cg_enter(cg, cg_block(cg));
	return end_routine(cg, false);
}

static struct routine emit_body(struct codegen *cg, struct node *predicate)
{
	struct handler *handler = cg->handler;
	bool is_test = handler->event.kind == EVENT_TEST;
	bool has_loops =
		node_find(handler->body, node_is_loop) || node_find(predicate, node_is_loop);
	struct cg_function fn;

	begin_routine(cg, &fn, "block");
	cg->needs_pool |= has_loops;
	cg->flags_offset = cg->frame_top;
	if (has_loops || is_test)
		cg_zeroed_temp(cg, 16);
	place_variables(cg, has_loops);
	if (predicate) {
		block_t rest = cg_block(cg);

		LLVMBuildCondBr(cg->builder, cg_condition(cg, predicate), rest, fn.leave);
		cg_enter(cg, rest);
	}
	cg_statement(cg, handler->body);
	return end_routine(cg, is_test);
}

static struct routines emit_routines(struct codegen *cg, struct handler *handler)
{
	struct node *predicate = handler->predicate;
	struct routines routines = { 0 };
	struct cg_function fn;

	cg->handler = handler;
	cg_enter_place(cg, handler->span);
	if (predicate && !node_find(predicate, is_block)) {
		routines.predicate = emit_predicate(cg);
		predicate = NULL;
	}
	routines.body = emit_body(cg, predicate);
	if (handler->opens_call) {
		begin_routine(cg, &fn, "return");
		for (; cg->open_calls.n; cg->open_calls.n--)
			vec_last(&cg->open_calls)
				->builtin->emit_return(cg, vec_last(&cg->open_calls));
		routines.at_return = end_routine(cg, false);
	}
	cg->fn = NULL;
	return routines;
}

static value_t call_routine(struct codegen *cg, const struct routine *routine, value_t site,
			    value_t stack_frame)
{
	value_t args[] = { cg->fn->ctx, site, stack_frame }, result;
	LLVMTypeRef type = LLVMGlobalGetValueType(routine->function);

	if (!routine->needs_pool)
		return LLVMBuildCall2(cg->builder, type, routine->function, args, 3, "");
	cg->pool_frame = MAX(cg->pool_frame, routine->frame_size);
	cg->pool_is_shared |= cg->handler->event.kind >= EVENT_UPROBE;
	args[2] = cg_call_pointer(cg, "etr_claim_frame");

	struct cg_branch claimed = cg_if(cg, cg_nonzero(cg, args[2]));

	result = LLVMBuildCall2(cg->builder, type, routine->function, args, 3, "");
	cg_do(cg, "etr_release_frame", args[2]);
	cg_else(cg, &claimed, result);
	return cg_end(cg, &claimed, cg_int(cg, 0));
}

bool cg_is_filtered(const struct codegen *cg)
{
	const struct unit_options *options = &cg->unit->options;
	unsigned int flags = cg->handler->provider->flags;

	if (flags & PROVIDER_USER)
		return options->has_pid || options->has_command;
	return options->has_pid && cg->plan->settings.pid_filter && !(flags & PROVIDER_UNFILTERED);
}

value_t cg_task_is_target(struct codegen *cg)
{
	value_t pid = cg_op(cg, LLVMLShr, cg_call(cg, "etr_pid_tgid"), cg_int(cg, 32));

	return cg_nonzero(cg, cg_call(cg, "etr_is_target", pid));
}

static void require(struct codegen *cg, value_t flag, block_t otherwise)
{
	block_t rest = cg_block(cg);

	LLVMBuildCondBr(cg->builder, flag, rest, otherwise);
	cg_enter(cg, rest);
}

/* A byte for each object ends etr's read() early, so that it can empty the ring in time. */
static void begin_object(struct codegen *cg, block_t next)
{
	/* An iterator's last call has no task. */
	require(cg, cg_nonzero(cg, cg_context(cg, sizeof(void *), sizeof(void *))), next);
	if (!cg->handler->event.name)
		cg_helper(cg, seq_write, cg_iterator_file(cg), cg_constant_text(cg, "", 8),
			  cg_int(cg, 1));
}

static bool is_uprobe(enum event_kind kind)
{
	return kind == EVENT_UPROBE || kind == EVENT_URETPROBE;
}

static void emit_step(struct codegen *cg, const struct step *step, const struct routines *routines,
		      value_t site, value_t frame)
{
	enum event_kind kind = step->handler->event.kind;
	block_t next = cg_block(cg);

	cg->handler = step->handler;
	cg_enter_place(cg, step->handler->span);
	if (kind != EVENT_END && kind != EVENT_TEST)
		require(cg, LLVMBuildIsNull(cg->builder, cg_call(cg, "etr_stopped"), ""), next);
	if (kind == EVENT_ITER)
		begin_object(cg, next);
	if (cg_is_filtered(cg))
		require(cg, cg_task_is_target(cg), next);
	if (is_uprobe(kind) && (cg->plan->can_drop || step->handler->opens_call))
		require(cg, cg_nonzero(cg, cg_call(cg, "etr_meter_passes", site)), next);
	if (step->is_guarded)
		require(cg, cg_nonzero(cg, cg_call(cg, "etr_guard_passes", cg->fn->ctx, site)),
			next);
	if (step->is_relayed)
		require(cg, cg_nonzero(cg, cg_call(cg, "etr_relay_passes", cg->fn->ctx, site)),
			next);
	if (!step->closes_call && routines->predicate.function)
		require(cg, cg_nonzero(cg, call_routine(cg, &routines->predicate, site, frame)),
			next);

	value_t result = call_routine(
		cg, step->closes_call ? &routines->at_return : &routines->body, site, frame);

	if (kind == EVENT_TEST)
		require(cg, LLVMBuildIsNull(cg->builder, result, ""), cg->fn->leave);
	cg_jump(cg, next);
	cg_enter(cg, next);
}

bool cg_has_cookie(enum event_kind kind)
{
	return kind == EVENT_UPROBE || kind == EVENT_URETPROBE || kind == EVENT_KPROBE ||
	       kind == EVENT_KRETPROBE || kind == EVENT_TRACEPOINT;
}

static void add_attribute(struct codegen *cg, value_t call, const char *name)
{
	unsigned int kind = LLVMGetEnumAttributeKindForName(name, strlen(name));

	LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex,
				 LLVMCreateEnumAttribute(cg->context, kind, 0));
}

static value_t first_site(struct codegen *cg, enum event_kind kind)
{
	if (!cg_has_cookie(kind)) {
		value_t symbol = cg_global(cg, SITE_SYMBOL);

		/* It may be 0 or odd, which an address may not. */
		LLVMSetAlignment(symbol, 1);
		LLVMSetLinkage(symbol, LLVMExternalWeakLinkage);
		return cg_address(cg, symbol);
	}

	value_t cookie = cg_helper(cg, get_attach_cookie, cg->fn->ctx);

	/* With no effects, the call goes if nothing wants the site. */
	add_attribute(cg, cookie, "memory");
	add_attribute(cg, cookie, "nounwind");
	add_attribute(cg, cookie, "willreturn");
	return cookie;
}

/* Ends the program if a newer link has taken the event. Returns the site in @cookie. */
static value_t pass_handover(struct codegen *cg, value_t cookie)
{
	block_t taken = cg_block(cg), rest = cg_block(cg);

	LLVMBuildCondBr(cg->builder, cg_nonzero(cg, cg_call(cg, "etr_link_passes", cookie)), rest,
			taken);
	cg_enter(cg, taken);
	LLVMBuildRet(cg->builder, cg_int(cg, 0));
	cg_enter(cg, rest);
	return cg_op(cg, LLVMAnd, cookie, cg_int(cg, (1ULL << ETR_EPOCH_SHIFT) - 1));
}

/* A program that a hub may run has no cookie, and goes by the system call's number. */
static value_t first_site_of_syscall(struct codegen *cg, const struct program *program)
{
	const struct plan_attachment *all = cg->plan->attachments.v;
	uint32_t sites[SYSCALL_LIMIT] = { 0 }, last = 0;

	if (program->attachments.n == 1)
		return cg_int(cg, all[program->attachments.v[0]].site);
	vec_each(index, &program->attachments) {
		sites[all[*index].event.syscall] = all[*index].site;
		last = MAX(last, all[*index].event.syscall);
	}

	value_t number = cg_at_most(cg, cg_context(cg, SYSCALL_NUMBER_OFFSET, 4), last);
	value_t table = cg_constant(cg, sites, (last + 1) * sizeof(*sites));

	return cg_load_sized(
		cg, cg_advance(cg, table, cg_op(cg, LLVMMul, number, cg_int(cg, sizeof(*sites)))),
		sizeof(*sites));
}

void cg_begin_program(struct codegen *cg, struct cg_function *fn, const char *symbol)
{
	*fn = (struct cg_function){
		.function = LLVMAddFunction(cg->module, symbol,
					    LLVMFunctionType(cg->i64, &cg->ptr, 1, false)),
	};
	cg->fn = fn;
	cg_resume_place(cg, 0);
	fn->ctx = LLVMGetParam(fn->function, 0);
	fn->entry = cg_block(cg);
	cg_enter(cg, fn->entry);
}

static const struct routines *routines_of(struct codegen *cg, struct hash *known,
					  struct handler *handler)
{
	void **slot = hash_slot(known, (const void *)&handler, sizeof(void *));

	if (!*slot) {
		struct routines routines = emit_routines(cg, handler);

		*slot = arena_copy(cg->arena, &routines, sizeof(routines));
	}
	return *slot;
}

static uint32_t stack_needed(const struct routine *routine)
{
	return routine->needs_pool ? 0 : routine->frame_size;
}

static void emit_program(struct codegen *cg, struct hash *known, const struct cg_program *entry)
{
	const struct program *program = entry->program;
	const struct plan_event *event = &cg->plan->attachments.v[program->attachments.v[0]].event;
	enum event_kind kind = event->kind;
	uint32_t stack = 0;
	struct cg_function fn;

	vec_each(step, &program->steps) {
		const struct routines *all = routines_of(cg, known, step->handler);

		if (step->closes_call)
			stack = MAX(stack, stack_needed(&all->at_return));
		else
			stack = MAX(stack,
				    MAX(stack_needed(&all->predicate), stack_needed(&all->body)));
	}
	cg_begin_program(cg, &fn, entry->symbol);
	fn.leave = cg_block(cg);

	value_t site = event->hub ? first_site_of_syscall(cg, program) : first_site(cg, kind);
	value_t frame = cg_alloca(cg, stack);

	if (is_uprobe(kind) && cg->plan->can_drop)
		site = pass_handover(cg, site);
	for (size_t i = 0; i < program->steps.n; i++)
		emit_step(cg, &program->steps.v[i],
			  routines_of(cg, known, program->steps.v[i].handler),
			  cg_op(cg, LLVMAdd, site, cg_int(cg, i)), frame);
	/* A tracepoint's program that returns 0 hides the event from perf. */
	LLVMBuildRet(cg->builder, cg_int(cg, kind == EVENT_TRACEPOINT));
	cg_enter(cg, fn.leave); /* a test failed */
	LLVMBuildRet(cg->builder, cg_int(cg, 1));
	cg->fn = NULL;
}

void cg_emit_programs(struct codegen *cg, cg_programs_t *programs)
{
	struct hash known = { 0 };

	vec_each(program, &cg->unit->programs) {
		arena_push(cg->arena, programs,
			   { .symbol = arena_format(cg->arena, "program.%zu", programs->n),
			     .program = program });
		emit_program(cg, &known, &vec_last(programs));
	}
	hash_free(&known);
}
