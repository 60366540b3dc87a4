-- The entry point for Neovim's plugin managers; see lua/heatline.lua.
require("heatline")
vim.cmd.runtime("editors/nvim/plugin/heatline.lua")
