"""What `rushlight info` prints, under the name by which training frameworks log it."""

from rushlight.__config__ import show as get_pretty_env_info

if __name__ == "__main__":
    print(get_pretty_env_info())
