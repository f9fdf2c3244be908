"""Operations on whole arrays: gathering, hashing, cleaning text, and threads."""
