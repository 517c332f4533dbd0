//! Changes to a project, which are all checked before any is made.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::template;

const MAIN: &str = "src/main.rs";

pub(crate) struct Project {
    root: PathBuf,
    new_files: Vec<(String, String)>,
    /// `src/main.rs` as it is on disk, if it is.
    saved_main: Option<String>,
    main: String,
    /// Lines for which `main` had no evident place.
    left_to_user: Vec<String>,
}

/// The nearest folder, from the current one up, that has a `Cargo.toml`.
pub(crate) fn root() -> Result<PathBuf> {
    let here = std::env::current_dir().context("find the current folder")?;
    let root = here.ancestors().find(|folder| folder.join("Cargo.toml").is_file());
    root.map(Path::to_owned).context("this folder is in no project: make one with `windlass new`")
}

impl Project {
    pub(crate) fn new(root: PathBuf, main: String) -> Self {
        Self { root, new_files: Vec::new(), saved_main: None, main, left_to_user: Vec::new() }
    }

    pub(crate) fn open() -> Result<Self> {
        let root = root()?;
        let path = root.join(MAIN);
        let main = fs::read_to_string(&path).with_context(|| format!("read {}", path.display()))?;
        ensure!(main.contains("windlass"), "{} does not use Windlass", path.display());
        Ok(Self { saved_main: Some(main.clone()), ..Self::new(root, main) })
    }

    /// The name that `main` gives its manager.
    pub(crate) fn name(&self) -> &str {
        let starts = ["from_args(\"", "builder(\""];
        let name = starts.iter().find_map(|start| self.main.split_once(start)?.1.split('"').next());
        name.unwrap_or("operator")
    }

    /// The code of a module of the crate's root.
    pub(crate) fn module(&self, name: &str) -> Option<String> {
        let paths = [format!("src/{name}.rs"), format!("src/{name}/mod.rs")];
        paths.iter().find_map(|path| fs::read_to_string(self.root.join(path)).ok())
    }

    /// The modules that `main` declares.
    pub(crate) fn modules(&self) -> impl Iterator<Item = &str> {
        self.main.lines().filter_map(declared_module)
    }

    pub(crate) fn add_file(&mut self, path: impl Into<String>, text: String) {
        self.new_files.push((path.into(), text));
    }

    pub(crate) fn add_module(&mut self, name: &str, code: String) -> Result<()> {
        let taken = self.module(name).is_some() || self.modules().any(|other| other == name);
        ensure!(!taken, "the project has a module `{name}` already; nothing was changed");
        self.add_file(format!("src/{name}.rs"), code);

        let lines: Vec<_> = self.main.lines().collect();
        let after_modules = lines.iter().rposition(|line| declared_module(line).is_some());
        let is_header = |line: &str| {
            let line = line.trim_start_matches('\u{feff}').trim();
            line.is_empty()
                || line.starts_with("#![")
                || line.starts_with("//") && !line.starts_with("///")
        };
        let after_header = lines.iter().take_while(|line| is_header(line)).count();
        match after_modules {
            Some(last) => self.insert(last + 1, &format!("mod {name};")),
            None => self.insert(after_header, &format!("mod {name};\n")),
        }
        Ok(())
    }

    /// Has `main` add `what` to its manager, just before that runs.
    pub(crate) fn add_to_manager(&mut self, what: &str) {
        let what = match self.main.contains("windlass::prelude::*")
            || what.starts_with(char::is_lowercase)
        {
            true => what.to_owned(),
            false => format!("windlass::prelude::{what}"),
        };
        let statement = format!("manager.add({what})?;");
        let runs = self
            .main
            .lines()
            .enumerate()
            .filter(|(_, line)| line.trim().starts_with("manager.run"));
        match runs.collect::<Vec<_>>()[..] {
            [(number, line)] => {
                let indent = &line[..line.len() - line.trim_start().len()];
                self.insert(number, &format!("{indent}{statement}"));
            }
            _ => self.left_to_user.push(statement),
        }
    }

    /// Puts `text` right after `anchor` in `main`. False if that is not there.
    pub(crate) fn extend(&mut self, anchor: &str, text: &str) -> bool {
        let found = self.main.find(anchor);
        found.inspect(|start| self.main.insert_str(start + anchor.len(), text)).is_some()
    }

    fn insert(&mut self, line: usize, text: &str) {
        let ending = if self.main.contains("\r\n") { "\r\n" } else { "\n" };
        let offset: usize = self.main.split_inclusive('\n').take(line).map(str::len).sum();
        let offset = offset.max(self.main.len() - self.main.trim_start_matches('\u{feff}').len());
        self.main.insert_str(offset, &format!("{text}\n").replace('\n', ending));
    }

    pub(crate) fn save(self) -> Result<()> {
        for (path, _) in &self.new_files {
            let free = self.root.join(path).symlink_metadata().is_err();
            ensure!(free, "{path} exists already; nothing was changed");
        }
        let format = |code: &str| template::formatted(code, &self.root);
        for (path, text) in &self.new_files {
            let formatted = path.ends_with(".rs").then(|| format(text)).flatten();
            self.create(path, formatted.as_ref().unwrap_or(text))?;
            println!("  created {path}");
        }
        // A user who does not follow rustfmt keeps their layout.
        let follows = self.saved_main.as_ref().is_none_or(|old| format(old).as_ref() == Some(old));
        let main =
            follows.then(|| format(&self.main)).flatten().unwrap_or_else(|| self.main.clone());
        if self.saved_main.is_some() {
            fs::write(self.root.join(MAIN), main).with_context(|| format!("write {MAIN}"))?;
            println!("  updated {MAIN}");
        } else {
            self.create(MAIN, &main)?;
            println!("  created {MAIN}");
        }
        if !self.left_to_user.is_empty() {
            println!("\n{MAIN} has no one line that starts with `manager.run`. Add this yourself:");
            self.left_to_user.iter().for_each(|line| println!("    {line}"));
        }
        Ok(())
    }

    fn create(&self, path: &str, text: &str) -> Result<()> {
        let path = self.root.join(path);
        let write = || {
            fs::create_dir_all(path.parent().unwrap_or(&self.root))?;
            File::create_new(&path)?.write_all(text.as_bytes())
        };
        write().with_context(|| format!("write {}", path.display()))
    }
}

fn declared_module(line: &str) -> Option<&str> {
    let line = line.trim_start_matches('\u{feff}').trim_start_matches("pub ");
    line.strip_prefix("mod ")?.trim_end().strip_suffix(';')
}
