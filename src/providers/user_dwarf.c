/* The signatures of probes on user functions. */
#include "providers/user_dwarf.h"

const struct signature *user_signature(struct probe_env *env, struct user_file *file,
				       uint64_t address, enum user_place place,
				       const struct probe_needs *needs)
{
	struct signature *signature = arena_new(env->arena, struct signature);
	const struct type *word = type_in_space(env->arena, &type_uint64, SPACE_USER);

	(void)file, (void)address, (void)needs;
	for (unsigned int i = 0; place != PLACE_RETURN && i < X86_ARGUMENTS; i++)
		arena_push(
			env->arena, &signature->positional,
			{ .type = word, .source = ARG_CONTEXT, .offset = x86_argument_offset(i) });
	if (place == PLACE_RETURN)
		signature->retval =
			(struct probe_arg){ .type = word, .source = ARG_CONTEXT, .offset = X86_AX };
	return signature;
}
