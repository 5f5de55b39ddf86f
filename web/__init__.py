"""What every port shares: the listener, the rules for who may call, and the pages' files."""
