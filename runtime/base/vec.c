/* Growth of arrays, on the heap or in an arena. */
#include "base/vec.h"

#include <string.h>

void *vec_grow(struct arena *arena, void *items, size_t count, size_t *cap, size_t size)
{
	*cap = MAX(count * 2, 4);
	if (!arena)
		return xrealloc(items, *cap * size);

	void *moved = arena_alloc(arena, *cap * size);

	return count ? memcpy(moved, items, count * size) : moved;
}
