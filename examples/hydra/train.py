import hydra


@hydra.main(version_base=None, config_path=".", config_name="config")
def train(config):
    print(f"training with lr={config.lr}")
    return 1 - config.lr


if __name__ == "__main__":
    train()
