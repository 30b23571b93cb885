use feedmill_model::Mode;

use super::*;

fn rss(items: &str) -> String {
    format!(
        r#"<rss xmlns:it="http://www.itunes.com/DTDs/PodCast-1.0.dtd"><channel><title>Show</title><link>https://show.example</link>
        <lastBuildDate>now</lastBuildDate>{items}<it:image href="https://show.example/show.png"/></channel></rss>"#
    )
}

#[test]
fn all_four_formats_give_one_shape_of_entry() {
    let bodies = [
        rss(r#"<item><guid isPermaLink="false">e1</guid><title>One</title><link>https://show.example/1</link>
            <pubDate>Tue, 5 Mar 2024 09:30 EST</pubDate><it:duration>1:02</it:duration><it:image href="i.png"/>
            <enclosure url="1.jpg" type="image/jpeg"/><enclosure url="1.mp3" type="audio/mpeg" length="99"/></item>"#),
        r#"<feed xmlns="http://www.w3.org/2005/Atom" xmlns:m="http://search.yahoo.com/mrss/"><title type="text">Show</title>
            <link rel="self" href="x"/><link href="https://show.example"/><logo>https://show.example/show.png</logo>
            <entry><id>e1</id><title type="html">One</title><link rel="enclosure" href="1.mp3" type="audio/mpeg" length="99"/>
            <link href="https://show.example/1"/><updated>2025-01-01T00:00:00Z</updated><published>2024-03-05T15:30:00+01:00</published>
            <m:group><m:content url="1.mp3" duration="62"/><m:thumbnail url="i.png"/></m:group></entry></feed>"#.to_owned(),
        r#"<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns="http://purl.org/rss/1.0/"><channel><title>Show</title>
            <link>https://show.example</link><image r:resource="https://show.example/show.png"/></channel>
            <item r:about="e1"><title>One</title><link>https://show.example/1</link><dc:date>2024-03-05T14:30Z</dc:date><image>i.png</image>
            <enc:enclosure r:resource="1.mp3" type="audio/mpeg" length="99" duration="62"/></item></r:RDF>"#.to_owned(),
        r#"{"version":"https://jsonfeed.org/version/1.1","title":"Show","home_page_url":"https://show.example","icon":"https://show.example/show.png",
            "items":[{"id":"e1","title":"One","url":"https://show.example/1","date_published":"2024-03-05T14:30:00Z","image":"i.png",
            "attachments":[{"url":"1.mp3","mime_type":"audio/mpeg","size_in_bytes":99,"duration_in_seconds":62}]}]}"#.to_owned(),
    ];
    let entry = json!({
        "guid": "e1", "title": "One", "link": "https://show.example/1", "published": "2024-03-05T14:30:00Z", "duration": 62, "image": "i.png",
        "enclosure": {"url": "1.mp3", "type": "audio/mpeg", "bytes": 99},
    });
    let info =
        json!({"title": "Show", "link": "https://show.example", "image": "https://show.example/show.png"});
    for body in bodies {
        let mut feed = read(&body);
        let is_atom = body.starts_with("<feed");
        let updated = feed.entries[0].as_object_mut().unwrap().remove("updated");
        let own_url = feed.info.as_mut().unwrap().as_object_mut().unwrap().remove("self");
        assert_eq!(updated.zip(own_url), is_atom.then(|| (json!("2025-01-01T00:00:00Z"), json!("x"))));
        assert_eq!(
            (&*feed.keys[0], &feed.entries[0], feed.info.as_ref()),
            ("e1", &entry, Some(&info)),
            "{body}"
        );
        assert_eq!(feed.identity.unwrap().mode, Mode::Rolling);
    }
}

#[test]
fn the_key_falls_back_from_guid_to_enclosure_to_link_to_text() {
    let feed = read(rss(r#"<item><guid>g</guid><link>l</link><enclosure url="e" type="audio/mpeg"/></item>
        <item><guid> </guid><link>l</link><enclosure url="e.mp3?x=1"/></item>
        <item><link>l</link><enclosure url="e.jpg" type="image/jpeg"/></item>
        <item><title>t</title><description>d &amp; e</description></item>
        <item><description><![CDATA[d & e]]></description><title>t</title></item>
        <item><title>u</title></item>"#));
    assert_eq!(feed.keys[..3], ["g", "e.mp3?x=1", "l"]);
    assert!(feed.keys[3].len() == 32 && feed.keys[3] == feed.keys[4] && feed.keys[4] != feed.keys[5]);
}

#[test]
fn xhtml_content_is_its_markup() {
    let body = r#"<feed xmlns="http://www.w3.org/2005/Atom"><entry><id>1</id>
        <content type="xhtml"><div><p>a</p><p>b</p></div></content></entry></feed>"#;
    assert_eq!(
        read(body).records[0]["content"],
        json!({"@type": "xhtml", "#text": "<div><p>a</p><p>b</p></div>"})
    );
}

#[test]
fn an_episode_between_two_others_keeps_its_fraction() {
    for (text, number) in
        [("12.5", json!(12.5)), ("12.0", json!(12)), ("-1", json!(null)), ("NaN", json!(null))]
    {
        let feed =
            read(rss(&format!("<item><guid>g</guid><podcast:episode>{text}</podcast:episode></item>")));
        assert_eq!(feed.entries[0]["episode"], number, "{text}");
    }
}

#[test]
fn an_episode_has_what_its_screen_needs() {
    let feed = read(rss(
        r#"<it:block>Yes</it:block><podcast:locked>no</podcast:locked><it:new-feed-url>https://b.example</it:new-feed-url>
        <atom:link rel="self" href="https://a.example/f"/><atom:link rel="hub" href="https://hub.example"/>
        <podcast:funding url="https://a.example/give">Give</podcast:funding>
        <item><guid>g</guid><title>Q&amp;A: 1 &lt; 2</title><description><![CDATA[<p>Notes</p>]]></description><it:author>The show</it:author>
        <it:season>2</it:season><it:episode>7</it:episode><it:episodeType>Bonus</it:episodeType><it:explicit>clean</it:explicit>
        <podcast:transcript url="https://a.example/t.vtt" type="text/vtt" language="en"/>
        <podcast:chapters url="https://a.example/c.json" type="application/json+chapters"/></item>"#,
    ));
    let entry = json!({
        "title": "Q&A: 1 < 2", "guid": "g", "description": "<p>Notes</p>", "author": "The show", "season": 2, "episode": 7,
        "episode_type": "bonus", "explicit": false,
        "transcripts": [{"url": "https://a.example/t.vtt", "type": "text/vtt", "language": "en"}],
        "chapters": {"url": "https://a.example/c.json", "type": "application/json+chapters"},
    });
    let info = json!({
        "title": "Show", "link": "https://show.example", "image": "https://show.example/show.png", "block": true, "locked": false,
        "new_feed_url": "https://b.example", "self": "https://a.example/f", "hub": "https://hub.example",
        "funding": [{"url": "https://a.example/give", "text": "Give"}],
    });
    assert_eq!((&feed.entries[0], feed.info), (&entry, Some(info)));
}

#[test]
fn atom_links_are_absolute_and_titles_are_plain_text() {
    let feed = read(
        r#"<feed xmlns="http://www.w3.org/2005/Atom" xml:base="https://a.example/blog/"><title type="html">A &amp;amp; B</title><link href="."/>
        <entry><id>1</id><title type="html">One &lt;em&gt;more&lt;/em&gt;</title><link href="one.html"/></entry>
        <entry xml:base="2024/"><id>2</id><title type="xhtml"><div xmlns="http://www.w3.org/1999/xhtml">Two <em>more</em> days</div></title>
        <link rel="http://www.iana.org/assignments/relation/alternate" href="two.html"/></entry>
        <entry><id>3</id><title>&lt;em&gt; &amp;amp; &lt;/em&gt;</title><link xml:base="/x/" href="three.html"/></entry></feed>"#,
    );
    let shown: Vec<_> =
        feed.entries.iter().chain(&feed.info).map(|it| json!([it["title"], it["link"]])).collect();
    let expected = json!([
        ["One more", "https://a.example/blog/one.html"],
        ["Two more days", "https://a.example/blog/2024/two.html"],
        ["<em> &amp; </em>", "https://a.example/x/three.html"],
        ["A & B", "https://a.example/blog/"],
    ]);
    assert_eq!(json!(shown), expected);
    assert_eq!(feed.records[0]["link"], json!({"@href": "one.html"}));
}

#[test]
fn a_base_that_would_swell_every_link_is_ignored() {
    let base = format!("https://a.example/{}/", "x".repeat(3000));
    let feed = read(format!(
        r#"<rss xml:base="{base}"><channel><item><guid>1</guid><link>one</link></item></channel></rss>"#
    ));
    assert!(feed.entries[0].to_string().len() < 1000, "{}", feed.entries[0]);
}
