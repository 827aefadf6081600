-- index.ipynb links to notebooks and folders beside it. The README made from it lies one folder
-- up, and on the site a folder stands for its first chapter.
function Link(link)
  local folder = link.target:match("^%a+/$")
  if quarto.doc.is_format("gfm") then
    if folder or link.target:match("^[%w_/]+%.ipynb") then
      link.target = "nbs/" .. link.target
    end
  elseif folder then
    local names = pandoc.List(pandoc.system.list_directory(folder))
    names = names:filter(function(name) return name:match("%.ipynb$") end)
    names:sort()
    link.target = folder .. names[1]
  end
  return link
end
