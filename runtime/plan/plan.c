/* The few operations on a whole plan. */
#include "plan/plan.h"

#include <unistd.h>

#include "base/text.h"

int plan_find_store(const struct plan *plan, const char *name)
{
	for (size_t i = 0; i < plan->stores.n; i++)
		if (text_is(plan->stores.v[i].name, name))
			return (int)i;
	return -1;
}

void plan_free(struct plan *plan)
{
	if (!plan)
		return;
	vec_each(file, &plan->files)
		if ((*file)->pin >= 0)
			close((*file)->pin);
	arena_free(&plan->arena);
	free(plan);
}
