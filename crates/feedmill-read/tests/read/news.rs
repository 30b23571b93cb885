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
        "title": "One", "link": "https://show.example/1", "published": "2024-03-05T14:30:00Z", "duration": 62, "image": "i.png",
        "enclosure": {"url": "1.mp3", "type": "audio/mpeg", "bytes": 99},
    });
    let info =
        json!({"title": "Show", "link": "https://show.example", "image": "https://show.example/show.png"});
    for body in bodies {
        let feed = read(&body);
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
