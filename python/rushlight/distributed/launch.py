"""The older launcher: `torch.distributed.run`, but that it passes the script `--local-rank` unless told `--use-env`."""

from rushlight.distributed import run

if __name__ == "__main__":
    parser = run.get_args_parser()
    parser.add_argument("--use-env", "--use_env", action="store_true", help="do not pass --local-rank")
    run.main(parser=parser)
