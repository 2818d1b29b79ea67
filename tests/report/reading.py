"""What a reader sees on the page."""


def names(page):
    return page.locator(".opener code").all_text_contents()


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def counts(page):
    """The result buttons that show, such as `Worse 3`."""
    return texts(page, "#movements button:visible")


def focused(page):
    return page.evaluate("document.activeElement.querySelector('code')?.textContent")


def cut_off(page, selector):
    """How many of those elements hold more than they show."""
    overflows = (
        "(all) => all.filter((e) => e.scrollHeight > e.clientHeight + 1 || e.scrollWidth > "
        "e.clientWidth + 1).length"
    )
    return page.locator(selector).evaluate_all(overflows)


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")


def runs_left_to_right(element, *pieces):
    """Whether those pieces of the element's text stand in that order on the screen."""
    lefts = element.evaluate(
        """(root, pieces) => {
            root.style.whiteSpace = "pre";
            const [walker, lefts] = [document.createTreeWalker(root, NodeFilter.SHOW_TEXT), []];
            for (let from = 0; lefts.length < pieces.length && (from || walker.nextNode()); ) {
                const [node, range] = [walker.currentNode, new Range()];
                from = node.data.indexOf(pieces[lefts.length], from) + 1;
                if (!from) continue;
                range.setStart(node, from - 1), range.setEnd(node, from);
                lefts.push(range.getBoundingClientRect().left);
            }
            return lefts;
        }""",
        pieces,
    )
    return len(lefts) == len(pieces) and lefts == sorted(lefts)


def longest_run(page):
    """The most characters on the page with no place to break the line. Laying them out takes its square."""
    return page.evaluate("""() => {
        const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
        let most = 0;
        while (walker.nextNode()) {
            for (const run of walker.currentNode.data.split(/\\s/)) most = Math.max(most, run.length);
        }
        return most;
    }""")
