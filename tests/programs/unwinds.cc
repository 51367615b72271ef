/* An exception that passes through two functions, and runs a destructor on its way. */
#include <cstdio>
#include <stdexcept>

#include "traced.h"

namespace app
{

TRACED void release()
{
	std::puts("released");
	KEEP();
}

struct Guard {
	__attribute__((always_inline)) ~Guard()
	{
		release();
	}
};

TRACED void inner(int value)
{
	if (value)
		throw std::runtime_error("thrown");
	KEEP();
}

TRACED void outer(int value)
{
	Guard guard;

	inner(value);
}

TRACED void after(const char *text)
{
	std::puts(text);
	KEEP();
}

TRACED void run(int value)
{
	try {
		outer(value);
	} catch (const std::exception &error) {
		after(error.what());
	}
	KEEP();
}

} // namespace app

int main()
{
	app::run(1);
	app::run(0);
	return 7;
}
