/* The printer's name hooks. */
#include "tracer/names.h"

#include "base/clock.h"
#include "base/log.h"
#include "symbols/kallsyms.h"
#include "symbols/symbolize.h"

/* A program maps most of its files as it starts, so the gaps begin short and grow. */
#define FIRST_GAP (MILLISECOND / 2)
#define LONGEST_GAP SECOND

struct names {
	struct name_hooks hooks;
	const struct plan *plan;
	const struct stores *stores;
	int stack_store;
	uint64_t *frames;
	struct kallsyms *kernel;
	struct symbolizer *user; /* NULL if the plan holds no user address */
	VEC(pid_t) watched;
	uint64_t gap, due;
};

static void name_kernel_address(struct names *names, uint64_t address, struct address_name *out)
{
	const struct kernel_symbol *symbol;

	if (!names->kernel) {
		names->kernel = kallsyms_open();
		if (kallsyms_are_hidden(names->kernel))
			log_warning("the kernel hides its addresses, so they get no names; see "
				    "kernel.kptr_restrict");
	}
	symbol = kallsyms_at(names->kernel, address);
	if (symbol) {
		out->symbol = symbol->name;
		out->offset = address - symbol->address;
	}
}

static void name_address(void *context, uint32_t pid, uint64_t address, struct address_name *out)
{
	struct names *names = context;

	if (!pid) {
		name_kernel_address(names, address, out);
	} else if (names->user) {
		struct user_name found = symbolizer_find(names->user, (pid_t)pid, address);

		*out = (struct address_name){
			.symbol = found.symbol,
			.file = found.file,
			.build_id = found.build_id,
			.offset = found.offset,
			.file_offset = found.file_offset,
		};
	}
}

static size_t read_stack(void *context, const struct etr_stack *stack, const uint64_t **frames)
{
	struct names *names = context;
	size_t room;

	if (names->stack_store < 0 || !stack->id)
		return 0;
	room = names->plan->stores.v[names->stack_store].value_size / sizeof(*names->frames);
	if (!names->frames)
		names->frames = xcalloc(room, sizeof(*names->frames));
	if (stores_lookup(names->stores, names->stack_store, &stack->id, names->frames) < 0)
		return 0;
	*frames = names->frames;
	return MIN(stack->frames, room);
}

static bool holds_user_address(const struct type *type)
{
	if (!type)
		return false;
	if (type->kind == TYPE_TUPLE || type->kind == TYPE_RECORD)
		vec_each(field, &type->fields)
			if (holds_user_address(field->type))
				return true;
	return type->kind == TYPE_USTACK || type->kind == TYPE_USYM;
}

static bool shows_user_addresses(const struct plan *plan)
{
	vec_each(map, &plan->maps)
		if (holds_user_address(map->key) || holds_user_address(map->value))
			return true;
	vec_each(action, &plan->actions)
		if (holds_user_address(action->args))
			return true;
	return false;
}

struct names *names_new(const struct plan *plan, const struct stores *stores,
			const char *debug_dirs)
{
	struct names *names = xzalloc(sizeof(*names));

	names->hooks = (struct name_hooks){
		.context = names,
		.name_address = name_address,
		.read_stack = read_stack,
	};
	names->plan = plan;
	names->stores = stores;
	names->stack_store = plan_find_store(plan, "etr_stacks");
	names->gap = FIRST_GAP;
	if (shows_user_addresses(plan))
		names->user = symbolizer_new(debug_dirs, plan->settings.cpp_demangle);
	return names;
}

void names_free(struct names *names)
{
	if (!names)
		return;
	symbolizer_free(names->user);
	kallsyms_free(names->kernel);
	vec_free(&names->watched);
	free(names->frames);
	free(names);
}

const struct name_hooks *names_hooks(const struct names *names)
{
	return &names->hooks;
}

void names_watch(struct names *names, pid_t pid)
{
	if (!names->user)
		return;
	vec_push(&names->watched, pid);
	symbolizer_snapshot(names->user, pid);
}

uint64_t names_refresh(struct names *names)
{
	uint64_t now;

	if (!names->watched.n)
		return UINT64_MAX;
	now = clock_now();
	if (now < names->due)
		return names->due - now;
	vec_each(pid, &names->watched)
		symbolizer_snapshot(names->user, *pid);
	names->gap = MIN(names->gap * 3 / 2, LONGEST_GAP);
	names->due = clock_now() + names->gap;
	return names->gap;
}
