"""The files of CANN's operators: debug logs, tiling.bin and knowledge bases."""
