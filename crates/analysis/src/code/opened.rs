//! A binary, with what has been learnt of its types. All recordings of one build share it.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use heatline_debug_info::Image;

use crate::types::{DwarfSource, TypeSource};

type Types<'a> = OnceLock<Option<Arc<DwarfSource<'a>>>>;

self_cell::self_cell! {
    pub(crate) struct OpenImage {
        owner: Image,
        #[not_covariant]
        dependent: Types,
    }
}

impl OpenImage {
    pub(super) fn types(&self) -> Option<Arc<dyn TypeSource + '_>> {
        self.with_dependent(|image, types| {
            let source = types.get_or_init(|| DwarfSource::new(image).map(Arc::new)).clone()?;
            Some(source as Arc<dyn TypeSource>)
        })
    }
}

impl From<Image> for OpenImage {
    fn from(image: Image) -> OpenImage {
        OpenImage::new(image, |_| OnceLock::new())
    }
}

impl Deref for OpenImage {
    type Target = Image;

    fn deref(&self) -> &Image {
        self.borrow_owner()
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::sync::Arc;

    use crate::code::{Code, ElfCode, given_image};
    use crate::{Config, Database, types};

    #[test]
    fn a_function_is_inferred_once_for_all_users_of_its_binary() {
        let db = Database::new(Config::default(), Default::default());
        let binary = Path::new("../../tests/fixtures/profiles/cpp/chase");
        let [first, second] = [(); 2].map(|()| {
            let code = ElfCode::new(given_image(&db, binary).unwrap());
            let main = code.symbols().find(|symbol| symbol.name == b"main").unwrap();
            types::accesses(&code, main).unwrap()
        });
        assert!(!first.is_empty() && Arc::ptr_eq(&first, &second));
    }
}
