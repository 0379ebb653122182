from cxwire.commands.main import main

__all__ = ["main"]

if __name__ == "__main__":
    main(prog_name="cxwire")
