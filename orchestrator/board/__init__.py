"""The board: the owner operations as web pages under /board/. It only translates, and has no rule of its own."""
