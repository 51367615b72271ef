/* Succeeds only with exactly two arguments. A return probe on _start would overwrite argc. */
int main(int argc, char **argv)
{
	(void)argv;
	return argc != 3;
}
