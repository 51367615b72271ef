/* With -DLIBRARY, a library that has two versions of f(). Without, a program that calls both. */
#ifdef LIBRARY
__asm__(".symver old_f, f@V1");
__asm__(".symver new_f, f@@V2");

int old_f(void)
{
	return 1;
}

int new_f(void)
{
	return 2;
}
#else
__asm__(".symver first_f, f@V1");
int first_f(void);
int f(void);

int main(void)
{
	return first_f() + f() + f() != 5;
}
#endif
