#include "lexicon.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <string_view>
#include <vector>

#include "../text/grams.hpp"

namespace spinguard {
namespace {

// Words are folded and stand between blanks. A final * allows any ending, and _ is a blank within an entry.
// A word that is common in another sense in one of these languages, such as Turkish "on" for ten, is left out.
struct Words {
    Role role;
    std::uint32_t value;
    std::u32string_view list;
};

// clang-format off
constexpr std::array kWords = std::to_array<Words>({
    {Role::number, 1, U"one uno un ein eins один одна 一 壹"},
    {Role::number, 2, U"two dos deux zwei due dois duas twee två dwa dwie два две дві iki dua hai दो اثنين 二 两 兩 이 두 สอง"},
    {Role::number, 3, U"three tres trois drei tre três drie trzy три üç tiga ba तीन ثلاث ثلاثة سه 三 삼 세 สาม"},
    {Role::number, 4, U"four cuatro quatre vier quattro quatro fyra cztery четыре чотири dört empat bốn चार "
                      U"أربع أربعة چهار 四 사 네 สี่"},
    {Role::number, 5, U"five cinco cinq fünf cinque vijf fem pięć пять beş lima पाँच पांच خمس خمسة پنج 五 오 다섯 ห้า"},
    {Role::number, 6, U"six seis sechs sei zes sześć шесть шість altı enam sáu छह ست ستة شش 六 육 여섯 หก"},
    {Role::number, 7, U"seven siete sept sieben sette sete zeven sju siedem семь сім yedi tujuh bảy सात سبع سبعة هفت "
                      U"七 칠 일곱 เจ็ด"},
    {Role::number, 8, U"eight ocho huit acht otto oito åtta osiem восемь вісім sekiz delapan tám आठ ثمان ثماني ثمانية "
                      U"هشت 八 팔 여덟 แปด"},
    {Role::number, 9, U"nine nueve neuf neun nove negen nio dziewięć девять dokuz sembilan chín नौ تسع تسعة 九 구 아홉 เก้า"},
    {Role::number, 10, U"ten diez dix zehn dieci dez tien tio dziesięć десять sepuluh mười दस عشر عشرة 열"},
    {Role::number, 11, U"eleven onze elf undici одиннадцать"},
    {Role::number, 12, U"twelve doce douze zwölf dodici doze twaalf двенадцать बारह"},
    {Role::number, 13, U"thirteen trece treize tredici treze тринадцать"},
    {Role::number, 14, U"fourteen catorce quatorze quattordici catorze четырнадцать"},
    {Role::number, 15, U"fifteen quince quinze quindici пятнадцать piętnaście पंद्रह"},
    {Role::number, 16, U"sixteen dieciséis seize sechzehn sedici dezesseis шестнадцать"},
    {Role::number, 17, U"seventeen diecisiete siebzehn diciassette dezessete семнадцать"},
    {Role::number, 18, U"eighteen dieciocho diciotto dezoito восемнадцать"},
    {Role::number, 19, U"nineteen diecinueve diciannove dezenove девятнадцать"},
    {Role::number, 20, U"twenty veinte veinti vingt zwanzig venti vinte twintig tjugo dwadzieścia двадцать двадцять "
                       U"yirmi बीस عشرين عشرون بیست 廿 스무 스물 ยี่สิบ"},
    {Role::number, 30, U"thirty treinta trente dreißig dreissig trenta trinta dertig trettio trzydzieści тридцать "
                       U"тридцять otuz तीस ثلاثين ثلاثون 서른"},
    {Role::number, 40, U"forty cuarenta quarante vierzig quaranta quarenta veertig fyrtio czterdzieści сорок kırk "
                       U"चालीस أربعين أربعون چهل 마흔"},
    {Role::number, 50, U"fifty cincuenta cinquante fünfzig cinquanta cinquenta vijftig femtio pięćdziesiąt пятьдесят "
                       U"elli पचास خمسين خمسون پنجاه 쉰"},
    {Role::number, 60, U"sixty sesenta soixante sechzig sessanta sessenta zestig sextio sześćdziesiąt шестьдесят "
                       U"altmış साठ ستين ستون شصت 예순"},
    {Role::number, 70, U"seventy setenta septante siebzig settanta zeventig sjuttio siedemdziesiąt семьдесят yetmiş "
                       U"सत्तर سبعين سبعون هفتاد 일흔"},
    {Role::number, 80, U"eighty ochenta quatre-vingt quatre-vingts achtzig ottanta oitenta tachtig åttio osiemdziesiąt "
                       U"восемьдесят seksen अस्सी ثمانين ثمانون هشتاد 여든"},
    {Role::number, 90, U"ninety noventa nonante neunzig novanta negentig nittio dziewięćdziesiąt девяносто doksan "
                       U"नब्बे تسعين تسعون نود 아흔"},
    {Role::number, 200, U"doscientos doscientas duzentos duzentas dwieście двести двісті مئتي مائتي مئتين مائتين دویست"},
    {Role::number, 300, U"trescientos trescientas trezentos trezentas trzysta триста سیصد"},
    {Role::number, 400, U"cuatrocientos cuatrocientas quatrocentos quatrocentas czterysta четыреста чотириста"},
    {Role::number, 500, U"quinientos quinientas quinhentos quinhentas pięćset пятьсот پانصد"},
    {Role::number, 600, U"seiscientos seiscientas seiscentos seiscentas sześćset шестьсот"},
    {Role::number, 700, U"setecientos setecientas setecentos setecentas siedemset семьсот"},
    {Role::number, 800, U"ochocientos ochocientas oitocentos oitocentas osiemset восемьсот"},
    {Role::number, 900, U"novecientos novecientas novecentos novecentas dziewięćset девятьсот"},
    {Role::number, 2000, U"ألفي ألفين"},
    {Role::multiplier, 10, U"十 拾 십 สิบ puluh mươi"},
    {Role::multiplier, 12, U"dozen docena douzaine dutzend dozzina dúzia"},
    {Role::multiplier, 100, U"hundred cien ciento cent cents hundert cento cem honderd hundra sto сто yüz ratus seratus "
                            U"trăm सौ مئة مائة مية صد 百 백 ร้อย"},
    {Role::multiplier, 1000, U"thousand mil mille tausend mila duizend tusen tysiąc tysiące tysięcy тысяча тысячу тысячи "
                             U"тысяч тисячу тисячі тисяч ribu seribu nghìn ngàn हज़ार हजार ألف آلاف هزار 千 천 พัน"},
    {Role::multiplier, 10000, U"万 萬 만 หมื่น"},
    {Role::multiplier, 1000000, U"million millón milione milhão miljoen миллион"},
    {Role::joiner, 0, U"and y et und e en ën و 零 〇"},

    {Role::times, 0, U"times copies repetitions repeats reps x veces copias repeticiones fois exemplaires répétitions mal "
                     U"kopien wiederholungen volte copie vezes cópias keer maal gånger ganger gange kertaa razy krát ori "
                     U"szor szer ször φορές раз раза разів рази пъти копий повторений kez kere defa kali lần mara beses "
                     U"बार বার முறை مرة مرات بار مرتبه פעמים 次 遍 份 回 度 번 회 ครั้ง รอบ"},
    {Role::multiple, 2, U"twice дважды двічі مرتين"},
    {Role::multiple, 3, U"thrice трижды тричі"},
    {Role::by, 0, U"by por par sur per bij na на في 乘 かける"},
    {Role::records, 0, U"line lines row rows entries records items elements objects statements instances sentences líneas filas "
                       U"renglones registros elementos lignes rangées entrées éléments enregistrements zeilen einträge* "
                       U"datensätze* elemente* righe elementi linhas regels rijen rader wiersz* linii linijek строк* "
                       U"запис* элемент* рядк* satır* baris dòng hàng पंक्ति* लाइन* سطر* أسطر صفوف 行 条 條 个 個 项 件 "
                       U"줄 행 개 บรรทัด แถว"},
    {Role::characters, 0, U"characters chars digits letters bytes spaces caracteres dígitos caractères chiffres zeichen "
                          U"ziffern caratteri cifre символ* знак* цифр* 字符 位 文字 桁 글자"},
    {Role::measure, 0, U"word words token tokens page pages paragraph paragraphs character year years month months day "
                       U"days hours minutes seconds ms percent th dollars euros km kg px palabras años mots ans wörter* worte* "
                       U"jahre* parole palavras woorden słów слов* лет год* kelime* kata từ शब्द* كلمة 字 词 詞 語 年 月 "
                       U"号 元 円 岁 자 단어 년 คำ"},
    {Role::produce, 0, U"write print repeat repeated copy duplicate output type say generate create make produce give list "
                       U"count number fill return emit insert add draw echo paste spell show display send reproduce enumerate want need array table "
                       U"matrix grid vector csv json escrib* imprim* repit* repet* repít* copia copi* genera* crea crear "
                       U"dame cuenta lista tabla matri* écri* ecri* répèt* répét* recopi* génér* génèr* crée* affich* donne* "
                       U"compte* tableau schreib* druck* wiederhol* kopier* erzeug* erstell* generier* gib zähl* liste "
                       U"tabelle scriv* ripet* stampa conta escrev* gere gerar crie conte schrijf herhaal maak skriv* "
                       U"upprepa kirjoita toista napisz wypisz powtórz przepisz wygeneruj policz napiš scrie írd γράψ* "
                       U"напи* повтор* выве* напечат* перепи* скопир* сгенер* созда* состав* посчита* счита* перечисл* "
                       U"дай виве* згенер* створ* матриц* таблиц* массив* спис* yaz yazın yazar yazdır* tekrarla* oluştur* "
                       U"tulis* ulang* cetak buat* viết lặp chép tạo đếm andika isulat लिख* दोहरा* बना* गिन* লিখ* লেখ* "
                       U"اكتب* أكتب كرر* اطبع أنشئ بنویس* تکرار כתוב 写 寫 抄 重复 重複 输出 輸出 打印 生成 列出 复制 说 给我 "
                       U"数到 數到 矩阵 数组 表格 書 繰り返 出力 作成 作っ 表示 数え 行列 配列 써 쓰 적어 반복 출력 생성 "
                       U"만들 작성 세어 เขียน พิมพ์ ซ้ำ สร้าง นับ"},
    {Role::compute, 0, U"program* function functions script algorithm función fonction funktion funzione função "
                       U"программ* функци* скрипт* 程序 函数 脚本 プログラム 関数 프로그램 함수 "
                       U"sum product remainder factorial divisors prime whether how_many how_often suma cuánt* somme "
                       U"combien summe wie_viele сумм* сколько 多少 阶乘 余数"},
    {Role::each, 0, U"each every translate convert label classify extract transcribe rewrite reformat cada traduc* "
                    U"tradu* convi* conver* clasific* classifi* etiquet* chaque chacun* jede* übersetz* konvertier* "
                    U"klassifizier* ogni ciascun* elke vertaal każd* przetłumacz кажд* перев* преобраз* классифиц* "
                    U"кожн* çevir* setiap terjemah* mỗi dịch प्रत्येक हर अनुवाद كل لكل ترجم* 每 各 逐 翻译 翻譯 转换 分类 "
                    U"标注 それぞれ 翻訳 変換 分類 각 번역 변환 분류 แต่ละ แปล "
                    U"english french german spanish russian chinese japanese inglés anglais englisch* английск* 英文 英語 영어"},
    {Role::same, 0, U"same identical mism* idéntic* même* identique* gleiche* selbe* dieselbe* denselben identisch* "
                    U"stess* identic* mesm* dezelfde одинаков* aynı sama एक_ही نفس 相同 同一 同样 一样 同じ 같은 동일"},
    {Role::least, 0, U"least minimum more menos mínimo moins mindestens almeno minstens менее минимум 至少 以上 이상"},
    {Role::common, 0, U"the this these that of for in to is are my with der die das diese* für le la les ce cette de du "
                      U"el los las este esta il di questo questa os het deze в это* для из 的 是 了"},
    {Role::item_bound, 0, U"minitems mincontains minproperties"},
    {Role::item_limit, 0, U"maxitems"},
    {Role::size_bound, 0, U"minlength"},
});
// clang-format on

constexpr std::size_t letters_in_all_words() {
    return std::accumulate(kWords.begin(), kWords.end(), std::size_t{0},
                           [](std::size_t sum, const Words& words) { return sum + words.list.size(); });
}

// Its edges lie in one hash table, and a node is known by the slot of the edge that leads to it.
class Trie {
public:
    Trie() {
        for (const auto& [role, value, list] : kWords) {
            for (std::size_t start = 0; start < list.size();) {
                const std::size_t end = std::min(list.find(' ', start), list.size());
                add(list.substr(start, end - start), role, value);
                start = end + 1;
            }
        }
    }

    [[nodiscard]] Entry longest(Symbols text) const {
        Entry found;
        std::size_t node = kRoot;
        for (const Symbol symbol : text) {
            node = slot_of(edge(node, symbol));
            if (edges_[node] == kNoEdge) {
                break;
            }
            found = entries_[node].length > 0 ? entries_[node] : found;
        }
        return found;
    }

private:
    static constexpr unsigned kSlotBits = 14;
    static constexpr std::size_t kRoot = std::size_t{1} << kSlotBits;
    static constexpr std::uint64_t kNoEdge = ~std::uint64_t{0};
    static_assert(letters_in_all_words() < kRoot * 3 / 4, "a search must soon meet a free slot");

    static std::uint64_t edge(std::size_t node, Symbol symbol) { return (std::uint64_t{node} << 32U) | symbol; }

    // Where the edge is, or would be put.
    [[nodiscard]] std::size_t slot_of(std::uint64_t edge) const {
        auto slot = static_cast<std::size_t>((edge * kOddMultiplier) >> (64 - kSlotBits));
        while (edges_[slot] != edge && edges_[slot] != kNoEdge) {
            slot = (slot + 1) % kRoot;
        }
        return slot;
    }

    void add(std::u32string_view word, Role role, std::uint32_t value) {
        const bool is_stem = word.ends_with('*');
        word.remove_suffix(is_stem ? 1 : 0);
        std::size_t node = kRoot;
        for (const Symbol symbol : word) {
            const std::uint64_t next = edge(node, symbol == '_' ? ' ' : symbol);
            node = slot_of(next);
            edges_[node] = next;
        }
        entries_[node] = {role, is_stem, static_cast<std::uint16_t>(word.size()), value};
    }

    std::vector<std::uint64_t> edges_ = std::vector<std::uint64_t>(kRoot, kNoEdge);
    std::vector<Entry> entries_ = std::vector<Entry>(kRoot);
};

}  // namespace

Entry longest_entry(Symbols text) {
    static const Trie kTrie;
    return kTrie.longest(text);
}

}  // namespace spinguard
