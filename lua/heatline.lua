-- Plugin managers put a repository's root on 'runtimepath'. This hands over to the Neovim plugin in editors/nvim.
local repository = vim.fn.fnamemodify(debug.getinfo(1, "S").source:sub(2), ":p:h:h")
local plugin = vim.fs.joinpath(repository, "editors/nvim")
vim.opt.runtimepath:append(plugin)
return dofile(vim.fs.joinpath(plugin, "lua/heatline/init.lua"))
